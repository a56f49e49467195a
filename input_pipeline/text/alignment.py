"""What a tokenizer drops of a caption: how each token was spelt, and what stood between them."""

import functools
import unicodedata
from typing import NamedTuple

import regex

from input_pipeline.text.tokenizer import PLAIN_MARKS, Tokenizer
from input_pipeline.text.treebank import BRACKET_OF_TOKEN

_INVISIBLE = {code: None for code, plain in PLAIN_MARKS.items() if plain is None}
_ONE_FORM = {code: plain for code, plain in PLAIN_MARKS.items() if plain}
_ONE_FORM |= {ord("İ"): "i", ord("\u0131"): "i", ord("ς"): "\u03c3"}
# Left by an earlier tokenizer, as in Flickr's "A dog 's toy ."
_STRAY_SPACE = regex.compile(r" (?=[.,](?: |$)|(?:'s|n't)\b)")


class Aligned(NamedTuple):
    """The caption is gaps[0] + spellings[0] + gaps[1] + ... + gaps[-1]."""

    tokens: list[str]
    spellings: list[str]
    gaps: list[str]


def tidied(caption: str) -> str:
    """Without the spaces and invisible characters that nobody means to write."""
    return _STRAY_SPACE.sub("", " ".join(caption.translate(_INVISIBLE).split()))


def align(caption: str, tokenizer: Tokenizer) -> Aligned | None:
    """None where a token is not in the text as it stands, as the unknown word may not be."""
    text = unicodedata.normalize("NFC", caption)
    found, folded, end = Aligned(tokenizer.split(text), [], []), _fold(text), 0
    for token in found.tokens:
        wanted = _folded_token(token)
        if (start := folded.find(wanted, end)) < 0:
            return None
        found.gaps.append(text[end:start])
        end = start + len(wanted)
        found.spellings.append(text[start:end])
    found.gaps.append(text[end:])
    return None if any(map(str.isalnum, "".join(found.gaps))) else found


def _fold(text: str) -> str:
    """Without the differences that tokens lack, and of the same length."""
    return text.translate(_ONE_FORM).lower().translate(_ONE_FORM)


@functools.lru_cache(maxsize=1 << 16)
def _folded_token(token: str) -> str:
    return _fold(BRACKET_OF_TOKEN.get(token, token))
