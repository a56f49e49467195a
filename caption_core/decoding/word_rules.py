"""Constraints in words, for a model that writes sub-words.

A word has many spellings in tokens, so these rules read the text itself, on the host.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from caption_core.decoding.stepper import DecodingState
from input_pipeline import UserError, Vocabulary
from input_pipeline.process import check_host_callbacks
from input_pipeline.text.vocabulary import END

_CANDIDATES = 40  # the likeliest tokens are tried at each step, and the others ruled out


@dataclasses.dataclass(frozen=True)
class WordRules:
    """A logit callback. The fields are those of `Constraints`, split into words.

    Attributes:
      forced: How many tokens the prefix takes, which another rule puts in place.
    """

    vocabulary: Vocabulary
    prefix: tuple[str, ...]
    forced: int
    banned: frozenset[tuple[str, ...]]
    min_words: int
    no_repeat_ngram_size: int

    def __call__(self, log_probs: Float[Array, "B C V"], state: DecodingState) -> Array:
        check_host_callbacks()
        best, tokens = jax.lax.top_k(log_probs, min(_CANDIDATES, log_probs.shape[-1]))
        shape = jax.ShapeDtypeStruct(best.shape, bool)
        allowed = jax.pure_callback(self._allowed, shape, state.tokens, state.position, tokens)
        ruled_out, scores = jnp.full_like(log_probs, -jnp.inf), jnp.where(allowed, best, -jnp.inf)
        return jnp.put_along_axis(ruled_out, tokens, scores, axis=-1, inplace=False)

    def _allowed(self, written: Array, position: Array, candidates: Array) -> np.ndarray:
        rows, count, tokens = np.asarray(written), int(position), np.asarray(candidates)
        allowed, is_last = np.ones(tokens.shape, bool), count + 1 == rows.shape[-1]
        for place in np.ndindex(rows.shape[:2]) if count >= self.forced else ():
            so_far = rows[place][:count].tolist()
            if all(token > END for token in so_far):
                allowed[place] = [
                    self._holds([*so_far, token], is_last or token == END)
                    for token in tokens[place].tolist()
                ]
        return allowed

    def _holds(self, tokens: list[int], is_whole: bool) -> bool:
        """The last word is judged as it stands, though more tokens might lengthen it."""
        words = self.vocabulary.tokenizer.split(self.vocabulary.decode(tokens))

        def runs(size: int) -> list[tuple[str, ...]]:
            return list(zip(*(words[n:] for n in range(size)), strict=False))

        ngrams = runs(self.no_repeat_ngram_size)
        return (
            tuple(words[: len(self.prefix)]) == self.prefix
            and (len(words) >= self.min_words or not is_whole)
            and len(set(ngrams)) == len(ngrams)
            and all(self.banned.isdisjoint(runs(n)) for n in set(map(len, self.banned)))
        )


def refuse_for_subwords(config: ConfigDict, vocabulary: Vocabulary, consensus: int) -> None:
    """The decoding settings that rest on a dataset's own words."""
    cures = {
        "decode.consensus (--consensus) must be 0": consensus,
        "decode.as_written must be true": not config.decode.as_written,
    }
    if not vocabulary.whole_words and (needed := [c for c, due in cures.items() if due]):
        raise UserError(f"This model writes sub-words, so {' and '.join(needed)}.")
