"""Constraints on captions as a user states them, in words: checked, and turned into tokens."""

import dataclasses
import functools
import hashlib
import json
import operator
from collections.abc import Collection

import jax
import numpy as np

from caption_core.config import settings
from caption_core.decoding.repeats import Repeats
from caption_core.decoding.stepper import LogitCallback
from caption_core.decoding.subword_loops import SubwordLoops
from caption_core.decoding.token_rules import TokenRules
from caption_core.decoding.word_rules import WordRules
from input_pipeline import UserError, Vocabulary
from input_pipeline.errors import log
from input_pipeline.text.vocabulary import PAD, UNKNOWN

_COUNT = settings.Rule(lambda value: operator.index(value) >= 0, "a whole number, 0 or more")
_FUNCTION = settings.optional(settings.Rule(callable, "a function"))
_WORD_LIST = settings.Rule(
    lambda value: isinstance(value, Collection) and not isinstance(value, str),
    'a list of words, such as ["man"]',
)
_LEAST_PHRASE_TABLE = 8  # rows and columns: all smaller lists share one compiled search
_WORDS_SHOWN = 5


@dataclasses.dataclass(frozen=True)
class Constraints:
    """What every caption must meet. Text is split into words as the training captions were.

    Attributes:
      no_repeat_ngram_size: No run of this many words occurs twice in a caption; 0 allows any.
        None forbids loops: for words, it allows only the repeats that the training captions make.
      prefix: The words that every caption starts with.
      banned_words: Words, or phrases of several, that no caption holds.
      min_words: The fewest words in a caption, counting the prefix.
      logit_callback: A constraint of your own, traced as `logit_callback(log_probs, state)`. It
        gets the next token's log-probabilities [B, C, V] and a `DecodingState`, and returns them
        with -inf on the tokens that it rules out.
    """

    no_repeat_ngram_size: int | None = 0
    prefix: str = ""
    banned_words: Collection[str] = ()
    min_words: int = 0
    logit_callback: LogitCallback | None = None

    def __post_init__(self) -> None:
        rules = {"prefix": settings.TEXT, "banned_words": _WORD_LIST, "logit_callback": _FUNCTION}
        counts = {"no_repeat_ngram_size": settings.optional(_COUNT), "min_words": _COUNT}
        settings.check_values(self, counts | rules)
        for word in self.banned_words:
            settings.check_value("A banned word", word, settings.TEXT)
        # So that equal constraints compare equal, and have one name.
        object.__setattr__(self, "banned_words", tuple(sorted(set(self.banned_words))))

    @property
    def name(self) -> str:
        """For signatures and file names, such as "norepeat3,min6". It is "" for no constraint."""
        parts = {
            f"norepeat{self.no_repeat_ngram_size}": self.no_repeat_ngram_size,
            "noloops": self.no_repeat_ngram_size is None,
            f"min{self.min_words}": self.min_words,
            f"prefix-{_digest(self.prefix)}": self.prefix,
            f"banned-{_digest(self.banned_words)}": self.banned_words,
            "callback": self.logit_callback is not None,
        }
        return ",".join(part for part, is_set in parts.items() if is_set)

    def as_callback(
        self, vocabulary: Vocabulary, max_words: int, repeats: Repeats | None = None
    ) -> TokenRules | None:
        """The `logit_callback` for `greedy`, `sample` and `beam_search`; None for no constraint.

        It is a pytree. As an argument of a compiled function, it can change its words without a
        new compilation. Constraints that contradict one another raise a `UserError`.

        Args:
          vocabulary: The model's.
          max_words: The search's length limit.
          repeats: The training captions', for a `no_repeat_ngram_size` of None.
        """
        if not self.name:
            return None
        if not vocabulary.whole_words:
            return self._for_subwords(vocabulary, max_words)
        if self.no_repeat_ngram_size is None and repeats is None:
            raise UserError("no_repeat_ngram_size is None, which needs `repeats`. Give a number.")
        prefix, banned = self._prefix_tokens(vocabulary), self._banned_tokens(vocabulary)
        banned_tokens = np.zeros(vocabulary.size, bool)
        banned_tokens[[tokens[0] for tokens in banned if len(tokens) == 1]] = True
        self._check_prefix(prefix, banned, vocabulary, max_words)
        self._check_length(vocabulary.word_count - int(banned_tokens.sum()), max_words)

        phrases = [tokens for tokens in banned if 1 < len(tokens) <= max_words]
        n = self.no_repeat_ngram_size
        return TokenRules(
            prefix=np.array(prefix + (PAD,) * (max_words - len(prefix)), np.int32),
            min_words=np.array(self.min_words, np.int32),
            banned_tokens=banned_tokens,
            banned_phrases=_phrase_table(phrases),
            logit_callback=self._own_as_pytree(),
            no_repeat_ngram_size=n if n and n < max_words else 0,
            repeats=repeats if n is None else None,
        )

    def _for_subwords(self, vocabulary: Vocabulary, max_words: int) -> TokenRules:
        """Only loops and the prefix, which is written as typed, are a matter of tokens."""
        split, forced = vocabulary.tokenizer.split, vocabulary.tokenize(self.prefix)
        named = [word for text in (self.prefix, *self.banned_words) for word in split(text)]
        words = Vocabulary.build(named, [], 1, vocabulary.tokenizer)
        prefix, banned = self._prefix_tokens(words), self._banned_tokens(words)
        self._check_prefix(prefix, banned, words, max_words)
        self._check_length(vocabulary.word_count, max_words)
        tokens = vocabulary.encode(forced)
        if len(tokens) > max_words:
            raise UserError(
                f"The prefix has {len(tokens)} sub-words, and captions are cut at {max_words}. "
                "Shorten it."
            )
        rules = WordRules(
            vocabulary,
            tuple(words.tokens_of(prefix)),
            len(tokens),
            frozenset(tuple(words.tokens_of(phrase)) for phrase in banned),
            self.min_words,
            self.no_repeat_ngram_size or 0,
        )
        has_words = self.prefix or self.banned_words or self.min_words or self.no_repeat_ngram_size
        return TokenRules(
            prefix=np.array(tokens + [PAD] * (max_words - len(tokens)), np.int32),
            min_words=np.array(0, np.int32),
            banned_tokens=np.zeros(vocabulary.size, bool),
            banned_phrases=_phrase_table([]),
            logit_callback=self._own_as_pytree(),
            no_repeat_ngram_size=0,
            repeats=SubwordLoops.of(vocabulary) if self.no_repeat_ngram_size is None else None,
            words=rules if has_words else None,
        )

    def _own_as_pytree(self) -> LogitCallback | None:
        own = self.logit_callback
        is_ready = own is None or isinstance(own, jax.tree_util.Partial)
        return own if is_ready else jax.tree_util.Partial(own)

    def _prefix_tokens(self, vocabulary: Vocabulary) -> tuple[int, ...]:
        words = vocabulary.tokenize(self.prefix)
        if self.prefix.strip() and not words:
            raise UserError(f"The prefix {self.prefix!r} holds no word. Give words, or no prefix.")
        tokens = vocabulary.encode_known(words)
        if unknown := [word for word, token in zip(words, tokens, strict=True) if token <= UNKNOWN]:
            raise UserError(
                f"The prefix has {_listed(unknown)}, which the model does not know and cannot "
                "write. Use words that are common in its training captions."
            )
        return tuple(tokens)

    def _banned_tokens(self, vocabulary: Vocabulary) -> set[tuple[int, ...]]:
        banned, unknown = set(), []
        for text in self.banned_words:
            tokens = tuple(vocabulary.encode_known(vocabulary.tokenize(text)))
            if "," in text and len(tokens) > 1:
                raise UserError(
                    f"The banned word {text!r} has a comma. Give each word on its own, or a "
                    "phrase without the comma."
                )
            if tokens and min(tokens) > UNKNOWN:
                banned.add(tokens)
            else:
                unknown.append(text)
        if unknown:
            _warn_once(f"The model cannot write {_listed(unknown)}, so that ban has no effect.")
        return banned

    def _check_prefix(
        self,
        prefix: tuple[int, ...],
        banned: set[tuple[int, ...]],
        vocabulary: Vocabulary,
        max_words: int,
    ) -> None:
        if len(prefix) > max_words:
            raise UserError(
                f"The prefix has {len(prefix)} {vocabulary.tokenizer.unit}, and captions are cut "
                f"at {max_words}. Shorten it."
            )
        seen = set()
        for n in range(1, len(prefix) + 1):
            for ngram in (prefix[i : i + n] for i in range(len(prefix) - n + 1)):
                if ngram in banned:
                    raise UserError(
                        f"The prefix has {vocabulary.decode(ngram)!r}, which is banned. "
                        "Take it out of the prefix or the banned words."
                    )
                if n == self.no_repeat_ngram_size:
                    if ngram in seen:
                        raise UserError(
                            f"The prefix repeats {vocabulary.decode(ngram)!r}, and "
                            f"no_repeat_ngram_size is {n}. Change the prefix, or set that to 0."
                        )
                    seen.add(ngram)

    def _check_length(self, allowed_words: int, max_words: int) -> None:
        if not allowed_words:
            raise UserError("Every word that the model knows is banned. Ban fewer.")
        if self.min_words > max_words:
            raise UserError(
                f"min_words is {self.min_words}, and captions are cut at {max_words}. Lower it."
            )


def _phrase_table(phrases: list[tuple[int, ...]]) -> np.ndarray:
    """A row for each phrase, padded on the left. Both sides are rounded up to a power of two."""
    sizes = len(phrases), max(map(len, phrases), default=0)
    table = np.full([max(_LEAST_PHRASE_TABLE, 1 << (n - 1).bit_length()) for n in sizes], PAD)
    for row, phrase in zip(table, phrases, strict=False):
        row[-len(phrase) :] = phrase
    return table.astype(np.int32)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]


def _listed(words: list[str]) -> str:
    more = f" and {len(words) - _WORDS_SHOWN:,} more" if len(words) > _WORDS_SHOWN else ""
    return ", ".join(map(repr, words[:_WORDS_SHOWN])) + more


@functools.cache  # a command captions its photos in many calls
def _warn_once(message: str) -> None:
    log.warning(message)
