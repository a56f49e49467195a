"""CIDEr-D (Vedantam et al., 2015), exactly, on the device.

An n-gram weighs its count times its idf. Against one reference, and for one n,

    similarity = Σ min(candidate, reference) · reference / (‖candidate‖ ‖reference‖)

times exp(-d² / 72) for a difference in length of d. The score is 10 times the mean over n and
references. Sums over distinct n-grams become sums over positions, each divided by its count.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from caption_core.cider.ngram_table import ORDERS, NgramTable
from input_pipeline import Batch
from input_pipeline.text.vocabulary import END, PAD

_SIGMA = 6.0
_BITS = 32
_SPAN = _BITS - ORDERS + 1  # the places where an n-gram can start and still end within the bits


def cider_reward(
    captions: Int[Array, "B C T"], batch: Batch, table: NgramTable
) -> Float[Array, "B C"]:
    """The `reward_fn` of `make_rl_step`: CIDEr-D against all of `batch.references`."""
    return cider_d(captions, batch.references, table)


def cider_d(
    captions: Int[Array, "B C T"], references: Int[Array, "B Q L"], table: NgramTable
) -> Float[Array, "B C"]:
    is_reference = references[..., 0] != PAD
    if table.end_token:
        references = _append_end(references)
    else:
        captions = jnp.where(captions == END, PAD, captions)

    own_count = _occurrences(captions, captions)  # [n, B, C, T]
    own_weight = _squared_idf(captions, table)
    own_norm = jnp.sqrt((own_weight * own_count).sum(axis=-1))  # [n, B, C]
    their_weight = _squared_idf(references, table) * _occurrences(references, references)
    their_norm = jnp.sqrt(their_weight.sum(axis=-1))  # [n, B, Q]

    their_count = _occurrences(captions[:, :, None], references[:, None])  # [n, B, C, Q, T]
    clipped = jnp.minimum(own_count[..., None, :], their_count) * their_count
    overlap = (clipped * (own_weight / jnp.maximum(own_count, 1))[..., None, :]).sum(axis=-1)
    norms = own_norm[..., None] * their_norm[..., None, :]
    similarity = (overlap / jnp.where(norms > 0, norms, 1)).mean(axis=0)  # [B, C, Q]

    difference = _length(captions)[:, :, None] - _length(references)[:, None]
    scores = similarity * jnp.exp(-(difference**2) / (2 * _SIGMA**2)) * is_reference[:, None]
    return 10 * scores.sum(axis=-1) / jnp.maximum(is_reference.sum(axis=-1, keepdims=True), 1)


def _length(tokens: Array) -> Array:
    return (tokens != PAD).sum(axis=-1)


def _append_end(tokens: Array) -> Array:
    tokens = jnp.concatenate([tokens, jnp.zeros_like(tokens[..., :1])], axis=-1)
    return jnp.where(jnp.arange(tokens.shape[-1]) == _length(tokens)[..., None], END, tokens)


def _windows(tokens: Int[Array, "*n T"]) -> list[Int[Array, "*n T"]]:
    """The token at each position, and the three after it."""
    padded = jnp.pad(tokens, [(0, 0)] * (tokens.ndim - 1) + [(0, ORDERS - 1)])
    return [padded[..., shift : shift + tokens.shape[-1]] for shift in range(ORDERS)]


def _occurrences(tokens: Int[Array, "*n T"], text: Int[Array, "*n L"]) -> Float[Array, "4 *n T"]:
    """How often the n-gram that starts at each position of `tokens` occurs in `text`."""
    spans = range(0, text.shape[-1], _SPAN)
    return jnp.asarray(sum(_in_span(tokens, text[..., start : start + _BITS]) for start in spans))


def _in_span(tokens: Array, text: Array) -> Array:
    """A token's places in the text are the bits of an integer, and an n-gram's an AND of shifts."""
    places = sum(
        jnp.where(tokens == text[..., place, None], jnp.uint32(1 << place), 0)
        for place in range(text.shape[-1])
    )
    counts, starts = [], jnp.uint32(2**_SPAN - 1)
    for shift, later in enumerate(_windows(jnp.where(tokens != PAD, places, 0))):
        starts &= later >> shift
        counts.append(jax.lax.population_count(starts))
    return jnp.stack(counts).astype(jnp.float32)


def _squared_idf(tokens: Int[Array, "*n T"], table: NgramTable) -> Float[Array, "4 *n T"]:
    """Of the n-gram that starts at each position. One that runs into padding has a count of 0."""
    windows = jnp.stack(_windows(tokens), axis=-1)
    keys = jnp.stack([jnp.where(jnp.arange(ORDERS) <= n, windows, PAD) for n in range(ORDERS)])
    return table.idf(keys) ** 2
