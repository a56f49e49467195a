"""What captions are like, apart from their scores. A score can be bought with broken sentences."""

from collections.abc import Sequence
from typing import NamedTuple

from input_pipeline.text.function_words import FUNCTION_WORDS
from input_pipeline.text.tokenizer import tokenize


class Style(NamedTuple):
    mean_words: float
    distinct: int
    distinct_share: float
    function_word_ending_share: float

    def __str__(self) -> str:
        return (
            f"{self.mean_words:.1f} words a caption; {self.distinct:,} distinct "
            f"({self.distinct_share:.1%}); {self.function_word_ending_share:.1%} end on a "
            "function word"
        )


def style_of(captions: Sequence[str]) -> Style:
    words, count = [tuple(tokenize(caption)) for caption in captions], len(captions)
    distinct = len(set(words))
    dangling = sum(caption[-1] in FUNCTION_WORDS for caption in words if caption)
    return Style(sum(map(len, words)) / count, distinct, distinct / count, dangling / count)
