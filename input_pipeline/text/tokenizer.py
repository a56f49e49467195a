"""The one tokenizer, for training and scoring alike: NFC, lower case, Penn Treebank rules."""

import functools
import unicodedata
from collections.abc import Sequence

import regex

# Stored with every dataset. Raise it with any change to the tokens of any text.
TOKENIZER_VERSION = 1

_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_BRACKET_OF_TOKEN = {token: bracket for bracket, token in _BRACKETS.items()}
_TWO_WORDS = {
    "cannot": ("can", "not"),
    "gonna": ("gon", "na"),
    "gotta": ("got", "ta"),
    "wanna": ("wan", "na"),
}
_PLAIN_MARKS = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u2010": "-", "\u2011": "-", "\u00ad": None, "\ufeff": None}
)

# Marks and joiners belong to their word: Devanagari and Persian need them.
_LETTER = r"[\p{L}\p{M}\p{N}\u200c\u200d]"
_CLITIC = rf"(?:n't|'(?:s|re|ve|ll|d|m))(?!{_LETTER})"
_PART = rf"(?:[dlo]'(?!(?:s|re|ve|ll|d|m)\b)(?=\p{{L}}{{2}}))?(?:(?!{_CLITIC}){_LETTER})+"
_TOKEN = regex.compile(
    rf"""
      {_CLITIC}
    | '(?:n'|(?:n|em|til|[2-9]0s)(?!{_LETTER}))
    | (?:[a-z]\.){{2,}}(?!{_LETTER})
    | (?:mrs?|ms|dr|st|jr|sr|mt|ft|ave|blvd|rd|inc|co|bros|etc|vs)\.(?!{_LETTER})
    | \d+(?:[.,:]\d+)+(?:-{_PART})*
    | {_PART}(?:(?:[-/_]|(?<=\p{{L}})[.](?=\p{{L}})){_PART})*
    | [()\[\]{{}}&\#%@*/\p{{S}}--[`]]
    """,
    regex.VERBOSE | regex.VERSION1,
)


def tokenize(caption: str) -> list[str]:
    """Split a caption into words, dropping punctuation: "A dog's toy." is a, dog, 's, toy."""
    text = unicodedata.normalize("NFC", caption.translate(_PLAIN_MARKS).lower())
    return [token for chunk in text.split() for token in _tokenize_chunk(chunk)]


@functools.lru_cache(maxsize=1 << 16)
def _tokenize_chunk(chunk: str) -> tuple[str, ...]:
    return tuple(
        token
        for match in _TOKEN.findall(chunk)
        for token in _TWO_WORDS.get(match, (_BRACKETS.get(match, match),))
    )


def detokenize(tokens: Sequence[str]) -> str:
    """Join tokens as people write them, in a way that `tokenize` undoes."""
    chunks: list[str] = []
    for token in tokens:
        written = _BRACKET_OF_TOKEN.get(token, token)
        if chunks and _attaches(chunks[-1], written):
            chunks[-1] += written
        else:
            chunks.append(written)
    return " ".join(chunks)


def _attaches(left: str, right: str) -> bool:
    usual = (
        left in "([{"
        or right in ")]}%"
        or regex.fullmatch(_CLITIC, right) is not None
        or (left, right) in _TWO_WORDS.values()
    )
    return usual and tokenize(left + right) == tokenize(f"{left} {right}")
