"""What counts as a loop in sub-words, where one long word or number may repeat many tokens."""

import dataclasses
import functools
import unicodedata

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from caption_core.decoding.stepper import DecodingState
from input_pipeline.text.vocabulary import PAD, Vocabulary

_SHORT_WORD = 3  # letters. A shorter token may only begin a word, as in "на на|бережной".
_MARK = 6  # the letters that a mark is worth between a phrase and its repeat
_LONG_RUN = 12  # tokens, which no doubled syllable or round number reaches
_NEARBY = 32  # tokens


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SubwordLoops:
    """Rules out each token that would close a loop.

    Attributes:
      letters: How many letters or digits each token has. Part of a letter counts as one.
      begins_word: True on the tokens that are a space and then a letter.
    """

    letters: Int[Array | np.ndarray, " V"]
    begins_word: Bool[Array | np.ndarray, " V"]

    @staticmethod
    @functools.cache
    def of(vocabulary: Vocabulary) -> "SubwordLoops":
        pieces = [vocabulary.text_of(token) for token in range(vocabulary.size)]
        return SubwordLoops(
            np.array([sum(_is_letter(c) or c.isdigit() for c in p) for p in pieces], np.int32),
            np.array([p[:1] == " " and any(map(_is_letter, p[1:2])) for p in pieces]),
        )

    def __call__(self, log_probs: Float[Array, "B C V"], state: DecodingState) -> Array:
        """Each earlier token is tried as the next one, and would end a repeat of what led to it."""
        tokens, place = state.tokens, jnp.arange(state.tokens.shape[-1])
        period = state.position - place
        before = place[:, None] - place  # [earlier token, how far back from it]
        lately = tokens[..., None, jnp.maximum(period, 0) % len(place)]
        agrees = (place == 0) | ((before >= 0) & (tokens[..., before] == lately))
        length = agrees.astype(jnp.int32).cumprod(axis=-1).sum(axis=-1)

        def total(of_token: Array, first: Array, last: Array) -> Array:
            is_within = (place >= first[..., None]) & (place <= last[..., None])
            return (is_within * of_token[tokens][..., None, :]).sum(axis=-1)

        sizes, first = jnp.asarray(self.letters), place - length + 1
        letters = total(sizes, first, place)
        words = total(jnp.asarray(self.begins_word), first, place)
        between = total(jnp.where(sizes > 0, sizes, _MARK), place + 1, state.position - length)

        # "Men Men" and "a dog a dog". A word in pieces may come twice, as in "Bora Bora".
        is_stutter = (words == 1) & (period == 1) & (letters >= _SHORT_WORD)
        is_long = (length >= _LONG_RUN) & ((words == 0) | (length >= 2 * period))
        is_echo = (length >= period) & (is_stutter | (words >= 2) | is_long)
        # "Nike Shoes Men Nike Shoes", but not "on a plate on a table"
        is_near_echo = (words >= 2) & (letters >= 3 * jnp.maximum(between, _SHORT_WORD))
        # "a photo of a cat, a photo of a dog, a photo of"
        is_phrase = (words >= 3) & (period > 0) & (period <= _NEARBY)
        is_same = tokens[..., None] == tokens[..., None, :]
        is_third = (is_same & is_phrase[..., None, :]).sum(axis=-1) >= 2

        banned = jnp.where(is_echo | is_near_echo | is_third, tokens, PAD)
        return jnp.put_along_axis(log_probs, banned, -jnp.inf, axis=-1, inplace=False)


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" or character == "\N{REPLACEMENT CHARACTER}"
