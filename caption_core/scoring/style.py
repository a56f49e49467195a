"""What captions are like, apart from their scores. A score can be bought with broken sentences."""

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

    def __str__(self) -> str:
        share = self.function_word_ending_share
        return (
            f"{self.mean_words:.1f} {'tokens' if share is None else 'words'} a caption; "
            f"{self.distinct:,} distinct ({self.distinct_share:.1%}); "
            + (_ENGLISH_ONLY if share is None else f"{share:.1%} end on a function word")
        )


def style_of(captions: Sequence[str], tokenizer: Tokenizer = WORDS, english: bool = False) -> Style:
    """`english` says that the captions are meant to be English, however they read."""
    words, count = list(map(tuple, map(tokenizer.for_scoring.split, captions))), len(captions)
    distinct = len(set(words))
    dangling = sum(caption[-1].lower() in ENGLISH_FUNCTION_WORDS for caption in words if caption)
    english = english or uses_function_words(word for caption in words for word in caption)
    share = dangling / count if english else None
    return Style(sum(map(len, words)) / count, distinct, distinct / count, share)
