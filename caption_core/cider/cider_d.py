"""CIDEr-D (Vedantam et al., 2015), exactly, on the device.

An n-gram weighs its count times its idf. Against one reference, and for one n,

    similarity = Σ min(candidate, reference) · reference / (‖candidate‖ ‖reference‖)

times exp(-d² / 72) for a difference in length of d. The score is 10 times the mean over n and
references. Sums over distinct n-grams become sums over positions, each divided by its count.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from caption_core.cider.ngram_table import ORDERS, NgramTable
from caption_core.cider.ngrams import length, occurrences, windows, with_or_without_end
from input_pipeline import Batch
from input_pipeline.text.vocabulary import PAD

_SIGMA = 6.0


def cider_reward(
    captions: Int[Array, "B C T"], batch: Batch, table: NgramTable
) -> Float[Array, "B C"]:
    """The `reward_fn` of `make_rl_step`: CIDEr-D against all of `batch.references`."""
    return cider_d(captions, batch.references, table)


def cider_d(
    captions: Int[Array, "B C T"], references: Int[Array, "B Q L"], table: NgramTable
) -> Float[Array, "B C"]:
    is_reference = references[..., 0] != PAD
    captions, references = with_or_without_end(captions, references, table.end_token)

    own_count = occurrences(captions, captions)  # [n, B, C, T]
    own_weight = _squared_idf(captions, table)
    own_norm = jnp.sqrt((own_weight * own_count).sum(axis=-1))  # [n, B, C]
    their_weight = _squared_idf(references, table) * occurrences(references, references)
    their_norm = jnp.sqrt(their_weight.sum(axis=-1))  # [n, B, Q]

    their_count = occurrences(captions[:, :, None], references[:, None])  # [n, B, C, Q, T]
    clipped = jnp.minimum(own_count[..., None, :], their_count) * their_count
    overlap = (clipped * (own_weight / jnp.maximum(own_count, 1))[..., None, :]).sum(axis=-1)
    norms = own_norm[..., None] * their_norm[..., None, :]
    similarity = (overlap / jnp.where(norms > 0, norms, 1)).mean(axis=0)  # [B, C, Q]

    difference = length(captions)[:, :, None] - length(references)[:, None]
    scores = similarity * jnp.exp(-(difference**2) / (2 * _SIGMA**2)) * is_reference[:, None]
    return 10 * scores.sum(axis=-1) / jnp.maximum(is_reference.sum(axis=-1, keepdims=True), 1)


def _squared_idf(tokens: Int[Array, "*n T"], table: NgramTable) -> Float[Array, "4 *n T"]:
    """Of the n-gram that starts at each position. One that runs into padding has a count of 0."""
    ngrams = jnp.stack(windows(tokens), axis=-1)
    keys = jnp.stack([jnp.where(jnp.arange(ORDERS) <= n, ngrams, PAD) for n in range(ORDERS)])
    return table.idf(keys) ** 2
