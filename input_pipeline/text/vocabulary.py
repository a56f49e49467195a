"""Words and their ids."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence

from input_pipeline.text.tokenizer import detokenize

PAD, START, END, UNKNOWN = range(4)
SPECIAL_WORDS = ("<pad>", "<start>", "<end>", "<unknown>")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Every word of a dataset, by id. A model knows the first `size`; the reward sees them all."""

    words: tuple[str, ...] = dataclasses.field(repr=False)
    size: int

    @classmethod
    def build(
        cls, training_words: Iterable[str], other_words: Iterable[str], min_count: int
    ) -> "Vocabulary":
        """Training words seen `min_count` times come first, the commonest leading."""
        counts = collections.Counter(training_words)
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        known = sum(count >= min_count for count in counts.values())
        unseen = sorted(set(other_words) - counts.keys())
        return cls((*SPECIAL_WORDS, *ranked, *unseen), len(SPECIAL_WORDS) + known)

    def extended(self, words: Iterable[str]) -> "Vocabulary":
        """Every id stays. New words come last, unknown to the model."""
        return Vocabulary((*self.words, *sorted(set(words) - set(self.words))), self.size)

    @property
    def known_words(self) -> tuple[str, ...]:
        return self.words[: self.size]

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def encode(self, tokens: Sequence[str]) -> list[int]:
        return [self._ids[token] for token in tokens]

    def decode(self, ids: Iterable[int]) -> str:
        """The caption that the ids spell, up to the first end or padding token."""
        tokens = []
        for index in ids:
            if index in (END, PAD):
                break
            tokens.append(self.words[index])
        return detokenize(tokens)
