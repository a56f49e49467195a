"""What captions are like, apart from their scores. A score can be bought with broken sentences."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from input_pipeline.text.function_words import ENGLISH_FUNCTION_WORDS
from input_pipeline.text.languages import uses_function_words
from input_pipeline.text.tokenizer import WORDS, Tokenizer

_ENGLISH_ONLY = "endings on a function word are counted only in English"


class Style(NamedTuple):
    mean_words: float  # or characters, where those are the tokens
    distinct: int
    distinct_share: float
    function_word_ending_share: float | None  # None unless the captions are English
    repeat_share: float  # of the captions, those that hold some pair of words twice
    references_repeat_share: float | None  # None where there are no references

    def __str__(self) -> str:
        share, theirs = self.function_word_ending_share, self.references_repeat_share
        unit = "tokens" if share is None else "words"
        beside = "" if theirs is None else f" (references: {theirs:.1%})"
        return (
            f"{self.mean_words:.1f} {unit} a caption; "
            f"{self.distinct:,} distinct ({self.distinct_share:.1%}); "
            f"{self.repeat_share:.1%} repeat a pair of {unit}{beside}; "
            + (_ENGLISH_ONLY if share is None else f"{share:.1%} end on a function word")
        )


def style_of(
    captions: Sequence[str], tokenizer: Tokenizer = WORDS, references: Sequence[Sequence[str]] = ()
) -> Style:
    """Beside English references, the captions are meant to be English, however they read."""
    words, count = list(map(tuple, map(tokenizer.for_scoring.split, captions))), len(captions)
    distinct = len(set(words))
    dangling = sum(caption[-1].lower() in ENGLISH_FUNCTION_WORDS for caption in words if caption)
    theirs = [tokenizer.for_scoring.split(text) for texts in references for text in texts]
    english = any(uses_function_words(itertools.chain(*s)) for s in (words, theirs) if s)
    share = dangling / count if english else None
    repeats = _repeat_share(words), _repeat_share(theirs) if theirs else None
    return Style(sum(map(len, words)) / count, distinct, distinct / count, share, *repeats)


def _repeat_share(captions: Sequence[Sequence[str]]) -> float:
    repeating = sum(len(set(itertools.pairwise(words))) < len(words) - 1 for words in captions)
    return repeating / len(captions)
