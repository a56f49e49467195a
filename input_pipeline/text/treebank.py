"""Penn Treebank rules, as COCO's official tokenizer applies them, for lower-case text."""

import functools

import regex

_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
BRACKET_OF_TOKEN = {token: bracket for bracket, token in _BRACKETS.items()}
_TWO_WORDS = {
    "cannot": ("can", "not"),
    "gonna": ("gon", "na"),
    "gotta": ("got", "ta"),
    "wanna": ("wan", "na"),
}

# Marks and joiners belong to their word: Devanagari and Persian need them.
_LETTER = r"[\p{L}\p{M}\p{N}\u200c\u200d]"
_CLITIC = rf"(?:n't|'(?:s|re|ve|ll|d|m))(?!{_LETTER})"
_PART = rf"(?:[dlo]'(?!(?:s|re|ve|ll|d|m)\b)(?=\p{{L}}{{2}}))?(?:(?!{_CLITIC}){_LETTER})+"
_ENGLISH_LINK = r"[-/_] | (?<=\p{L})[.](?=\p{L})"
# Marks inside the words of other languages. These are narrow, to leave English tokens alone.
_OTHER_LINK = rf"""
      (?<=[bcdfghjklmnprtvz]|qu|\bs)'(?!em\b)(?=[aeiouyh])         # qu'il, sull'acqua
    | (?<=[\p{{L}}\p{{M}}--a-z])(?!{_CLITIC})'(?=\p{{L}})         # Ukrainian, Greek, Hebrew
    | (?<=\p{{L}})'(?=[\p{{L}}--a-z])                             # c'è
    | '(?=(?:n?[dt][ae](?:n|ki)?|[ny][aeiu\u0131ü]n?|y?l[ae])\b)  # Turkish: Ankara'da
    | (?<=\p{{L}})[\u00b7\u05f3\u05f4](?=\p{{L}})                 # col·legi; Hebrew's geresh
"""


@functools.cache
def _pattern(version: int, sentence_ends: bool) -> regex.Pattern[str]:
    link = _ENGLISH_LINK if version == 1 else f"{_ENGLISH_LINK} | {_OTHER_LINK}"
    # Of a run such as "?!" or "...", the first mark stands for all.
    stop = r"| (?<!\p{STerm})(?!\.\d)\p{STerm}" if sentence_ends else ""
    return regex.compile(
        rf"""
          {_CLITIC}
        | '(?:n'|(?:n|em|til|[2-9]0s)(?!{_LETTER}))
        | (?:[a-z]\.){{2,}}(?!{_LETTER})
        | (?:mrs?|ms|dr|st|jr|sr|mt|ft|ave|blvd|rd|inc|co|bros|etc|vs)\.(?!{_LETTER})
        | \d+(?:[.,:]\d+)+(?:-{_PART})*
        | {_PART}(?:(?:{link}){_PART})*
        | [()\[\]{{}}&\#%@*/\p{{S}}--[`]]
        {stop}
        """,
        regex.VERBOSE | regex.VERSION1,
    )


def treebank_tokens(text: str, version: int, sentence_ends: bool) -> list[str]:
    """The words of `text`. Punctuation is dropped, but for `sentence_ends`."""
    return [
        token
        for match in _pattern(version, sentence_ends).findall(text)
        for token in _TWO_WORDS.get(match, (_BRACKETS.get(match, match),))
    ]


def written_together(left: str, right: str) -> bool:
    """Whether people put no space between these: "(a", "5%", "dog's", "cannot", "dog."."""
    return (
        left in "([{"
        or right in ")]}%"
        or regex.fullmatch(rf"{_CLITIC}|\p{{STerm}}", right) is not None
        or (left, right) in _TWO_WORDS.values()
    )
