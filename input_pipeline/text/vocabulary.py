"""Words and their ids."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import ClassVar

from input_pipeline.text.alignment import align
from input_pipeline.text.tokenizer import UNKNOWN_TOKEN, WORDS, Tokenizer

PAD, START, END, UNKNOWN = range(4)
SPECIAL_WORDS = ("<pad>", "<start>", "<end>", "<unknown>")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Every word of a dataset, by id. A model knows the first `size`; the reward sees them all.

    Attributes:
      words: The four special words, then the known ones, then those that count as unknown.
      size: How many the model knows, with the special ones.
      tokenizer: What split the captions into these words, and joins them again.
    """

    words: tuple[str, ...] = dataclasses.field(repr=False)
    size: int
    tokenizer: Tokenizer = dataclasses.field(default=WORDS, compare=False)

    # If false, a word may take several tokens, which keep their case and punctuation.
    whole_words: ClassVar[bool] = True

    @classmethod
    def build(
        cls,
        training_words: Iterable[str],
        other_words: Iterable[str],
        min_count: int,
        tokenizer: Tokenizer = WORDS,
    ) -> "Vocabulary":
        """Training words seen `min_count` times come first, the commonest leading."""
        counts = collections.Counter(word for word in training_words if word != UNKNOWN_TOKEN)
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        known = sum(count >= min_count for count in counts.values())
        unseen = sorted(set(other_words) - counts.keys() - {UNKNOWN_TOKEN})
        return cls((*SPECIAL_WORDS, *ranked, *unseen), len(SPECIAL_WORDS) + known, tokenizer)

    def extended(self, words: Iterable[str]) -> "Vocabulary":
        """Every id stays. New words come last, unknown to the model."""
        new = sorted(set(words) - self._ids.keys())
        return dataclasses.replace(self, words=(*self.words, *new))

    @property
    def known_words(self) -> tuple[str, ...]:
        return self.words[: self.size]

    @property
    def word_count(self) -> int:
        """The known words, less the special ones: the size that users are told."""
        return self.size - len(SPECIAL_WORDS)

    @property
    def unit(self) -> str:
        """What to call the tokens in a message."""
        return self.tokenizer.unit

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {UNKNOWN_TOKEN: UNKNOWN} | {word: index for index, word in enumerate(self.words)}

    def tokenize(self, caption: str) -> list[str]:
        """Split a caption as the dataset's were split."""
        return self.tokenizer.split(caption)

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """The ids of words of the dataset, known or not."""
        return [self._ids[token] for token in tokens]

    def encode_known(self, tokens: Sequence[str]) -> list[int]:
        """The ids that a model reads: any word that it does not know is `UNKNOWN`."""
        ids = (self._ids.get(token, UNKNOWN) for token in tokens)
        return [index if index < self.size else UNKNOWN for index in ids]

    def encode_any(self, tokens: Sequence[str]) -> list[int]:
        """As `encode`. A word that the dataset lacks gets an id of its own, past the last."""
        return [self._ids.get(token, len(self.words) + tokens.index(token)) for token in tokens]

    def tokens_of(self, ids: Iterable[int]) -> list[str]:
        """Up to the first end or padding token."""
        return [self.words[n] for n in itertools.takewhile(lambda n: n not in (END, PAD), ids)]

    def decode(self, ids: Iterable[int]) -> str:
        """The plain caption that the ids spell, up to the first end or padding token."""
        return self.tokenizer.join(self.tokens_of(ids))

    def plain(self, ids: Iterable[int]) -> str:
        """The caption's words, without any case or punctuation that its tokens hold besides."""
        return self.decode(ids)

    def words_in(self, ids: Sequence[int]) -> list[tuple[str, slice]]:
        """The words that a caption's tokens spell, each with the tokens that do."""
        return [(word, slice(n, n + 1)) for n, word in enumerate(self.tokens_of(ids))]

    def text_of(self, token: int) -> str:
        """What one token adds to a caption, with any space before it."""
        return f" {self.words[token]}"

    def spell(self, token: int) -> str:
        """One token, to show by itself."""
        return "(end)" if token == END else self.tokenizer.join([self.words[token]])

    def spellings(self, caption: str) -> list[str]:
        """Each of a caption's tokens, as it stands in the text."""
        if aligned := align(caption, self.tokenizer):
            return aligned.spellings
        return [self.tokenizer.join([token]) for token in self.tokenize(caption)]
