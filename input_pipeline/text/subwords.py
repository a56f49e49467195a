"""A pretrained language model's vocabulary, whose tokens are pieces of words."""

import bisect
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from input_pipeline.text.alignment import tidied
from input_pipeline.text.tokenizer import Tokenizer
from input_pipeline.text.vocabulary import END, SPECIAL_WORDS, Vocabulary

_HALF_A_LETTER = "\N{REPLACEMENT CHARACTER}"


@dataclasses.dataclass(frozen=True)
class Subwords(Vocabulary):
    """Its `words` are the pieces, which keep a caption's case and punctuation.

    Our four special tokens come first, as in any vocabulary. The language model's own are left
    out, so that no caption holds one. `tokenizer` is still the one that finds words, for scores.

    Attributes:
      splitter: The language model's `tokenizers.Tokenizer`.
      rows: For each of our ids, the language model's: `table[rows]` is its table in our order.
    """

    splitter: Any = dataclasses.field(default=None, repr=False, compare=False)
    rows: tuple[int, ...] = dataclasses.field(default=(), repr=False, compare=False)

    whole_words: ClassVar[bool] = False

    @classmethod
    def of(cls, splitter: Any, end: int, tokenizer: Tokenizer) -> "Subwords":
        """`end` is the language model's id that ends a caption. Our special tokens get its row."""
        splitter = splitter.from_str(splitter.to_str())
        splitter.no_padding()
        splitter.no_truncation()
        splitter.encode_special_tokens = True  # "<image>" in a caption is text
        special = {n for n, token in splitter.get_added_tokens_decoder().items() if token.special}
        pieces = sorted((n, piece) for piece, n in splitter.get_vocab().items() if n not in special)
        words = (*SPECIAL_WORDS, *(piece for _, piece in pieces))
        rows = (*[end] * len(SPECIAL_WORDS), *(n for n, _ in pieces))
        return cls(words, len(words), tokenizer, splitter, rows)

    @property
    def unit(self) -> str:
        return "sub-words"

    def tokenize(self, caption: str) -> list[str]:
        """With a space in front, as a caption follows a prompt."""
        return self.pieces(f" {tidied(caption)}".rstrip())

    def pieces(self, text: str) -> list[str]:
        text = text.encode(errors="replace").decode()
        ids = self.splitter.encode(text, add_special_tokens=False).ids
        return [self.splitter.id_to_token(n) for n in ids]

    def decode(self, ids: Iterable[int]) -> str:
        """On one line, and without the part of a letter that the length limit may leave."""
        text = self.splitter.decoder.decode(self.tokens_of(ids))
        return " ".join(text.rstrip(_HALF_A_LETTER).split())

    def plain(self, ids: Iterable[int]) -> str:
        return self.tokenizer.join(self.tokenizer.split(self.decode(ids)))

    def words_in(self, ids: Sequence[int]) -> list[tuple[str, slice]]:
        count, text = len(self.tokens_of(ids)), self.decode(ids).lower()
        ends = [len(self.decode(ids[: n + 1])) for n in range(count)]
        words, stop = [], 0
        for word in self.tokenizer.split(self.decode(ids)):
            if (start := text.find(word.lower(), stop)) >= 0:
                stop = start + len(word)
                tokens = slice(bisect.bisect_right(ends, start), bisect.bisect_left(ends, stop) + 1)
                words.append((word, tokens))
        return words

    def text_of(self, token: int) -> str:
        return self.splitter.decoder.decode([self.words[token]])

    def spell(self, token: int) -> str:
        return "(end)" if token == END else self.text_of(token).strip() or "(space)"

    def spellings(self, caption: str) -> list[str]:
        """A letter that takes several tokens goes with the last of them."""
        ids, shown, parts = self.encode(self.tokenize(caption)), "", []
        for count in range(1, len(ids) + 1):
            text = self.decode(ids[:count])
            parts.append(text[len(shown) :].strip())
            shown = text
        return parts
