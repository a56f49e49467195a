"""Counts n-grams in padded word ids, on the device, for n from 1 to 4."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from caption_core.cider.ngram_table import ORDERS
from input_pipeline.text.vocabulary import END, PAD

_BITS = 32
_SPAN = _BITS - ORDERS + 1  # the places where an n-gram can start and still end within the bits


def length(tokens: Array) -> Array:
    return (tokens != PAD).sum(axis=-1)


def with_or_without_end(
    captions: Int[Array, "B C T"], references: Int[Array, "B Q L"], end_token: bool
) -> tuple[Array, Array]:
    """Captions come with an end token and references without: give it to both, or to neither."""
    if end_token:
        return captions, _append_end(references)
    return jnp.where(captions == END, PAD, captions), references


def _append_end(tokens: Array) -> Array:
    tokens = jnp.concatenate([tokens, jnp.zeros_like(tokens[..., :1])], axis=-1)
    return jnp.where(jnp.arange(tokens.shape[-1]) == length(tokens)[..., None], END, tokens)


def windows(tokens: Int[Array, "*n T"]) -> list[Int[Array, "*n T"]]:
    """The token at each position, and the three after it."""
    padded = jnp.pad(tokens, [(0, 0)] * (tokens.ndim - 1) + [(0, ORDERS - 1)])
    return [padded[..., shift : shift + tokens.shape[-1]] for shift in range(ORDERS)]


def occurrences(tokens: Int[Array, "*n T"], text: Int[Array, "*n L"]) -> Float[Array, "4 *n T"]:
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
    for shift, later in enumerate(windows(jnp.where(tokens != PAD, places, 0))):
        starts &= later >> shift
        counts.append(jax.lax.population_count(starts))
    return jnp.stack(counts).astype(jnp.float32)
