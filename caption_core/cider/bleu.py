"""BLEU-4 of single captions, on the device, as pycocoevalcap scores one image.

    BLEU-4 = min(1, exp(1 - r / c)) · (p₁ p₂ p₃ p₄)^¼

c is the caption's length, r the nearest length among its references, and pₙ the share of its
n-grams that some reference holds, each counted at most as often as one reference holds it.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from caption_core.cider.ngram_table import ORDERS
from caption_core.cider.ngrams import length, occurrences, with_or_without_end

# pycocoevalcap's smoothing, by which a caption with no 4-gram right still ranks by the others.
_TINY, _SMALL = 1e-15, 1e-9


def bleu_4(
    captions: Int[Array, "B C T"], references: Int[Array, "B Q L"], end_token: bool
) -> Float[Array, "B C"]:
    """`end_token` says whether that counts as a word."""
    is_reference = length(references) > 0
    captions, references = with_or_without_end(captions, references, end_token)
    own_count = occurrences(captions, captions)  # [n, B, C, T]
    their_count = occurrences(captions[:, :, None], references[:, None])  # [n, B, C, Q, T]
    most = their_count.max(axis=-2, where=is_reference[:, None, :, None], initial=0)
    right = (jnp.minimum(own_count, most) / jnp.maximum(own_count, 1)).sum(axis=-1)
    own_length = length(captions)
    written = jnp.maximum(own_length - jnp.arange(ORDERS)[:, None, None], 0)
    log_precision = (jnp.log(right + _TINY) - jnp.log(written + _SMALL)).mean(axis=0)

    their_length = length(references)[:, None]
    # Of two that are equally near, the shorter counts.
    distance = jnp.abs(their_length - (own_length[..., None] - 0.25))
    nearest = jnp.where(is_reference[:, None], distance, jnp.inf).argmin(axis=-1, keepdims=True)
    wanted = jnp.take_along_axis(their_length, nearest, axis=-1)[..., 0]
    return jnp.exp(log_precision + jnp.minimum(0, 1 - wanted / (own_length + _TINY)))
