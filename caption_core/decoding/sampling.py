"""Decoding that commits to one token at each step: greedy, and sampling."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from caption_core.decoding.stepper import BLOCK, Stepper, in_blocks
from caption_core.modeling.model import Carry
from input_pipeline.text.vocabulary import END, PAD, START

# From logits [B, C, V] and a position to tokens [B, C].
Choose = Callable[[Array, Array], Array]


def roll_out(stepper: Stepper, count: int, choose: Choose) -> Int[Array, "B C T"]:
    """Each caption is its words, the end token unless it hit the limit, and then padding."""
    return roll_out_recording(stepper, count, choose, lambda carry: None)[0]


def roll_out_recording(
    stepper: Stepper, count: int, choose: Choose, record: Callable[[Carry], Any]
) -> tuple[Int[Array, "B C T"], Any]:
    """Also gives `record(carry)` after each step, stacked time first."""
    shape = (len(stepper.active), count)

    def unfinished(loop: Any) -> Array:
        position, _, _, writing, _, _ = loop
        return (position < stepper.max_words) & writing.any()

    def add_token(loop: Any) -> Any:
        position, captions, previous, writing, carry, records = loop
        logits, carry = stepper.step(carry, previous, position)
        token = jnp.where(writing, choose(logits, position), PAD)
        captions = captions.at[:, :, position].set(token)
        records = jax.tree.map(lambda kept, new: kept.at[position].set(new), records, record(carry))
        return position + 1, captions, token, writing & (token != END), carry, records

    carry = stepper.start(count)
    first = (
        jnp.int32(0),
        jnp.full((*shape, stepper.max_words), PAD, jnp.int32),
        jnp.full(shape, START, jnp.int32),
        jnp.broadcast_to(stepper.active[:, None], shape),
        carry,
        jax.tree.map(lambda x: jnp.zeros((stepper.max_words, *x.shape), x.dtype), record(carry)),
    )
    _, captions, *_, records = jax.lax.while_loop(unfinished, add_token, first)
    return captions, records


def argmax(logits: Float[Array, "B C V"], position: Array) -> Int[Array, "B C"]:
    return logits.argmax(axis=-1)


def sampler(
    key: Array,
    rows: Int[Array, " B"],
    count: int,
    max_words: int,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> Choose:
    """A sample depends on the key, its image's global row and its number: not on the devices."""

    def noise_of(row: Array, number: Array) -> Array:
        own_key = jax.random.fold_in(jax.random.fold_in(key, row), number)
        return jax.random.uniform(own_key, (max_words, 2))

    noise = jax.vmap(jax.vmap(noise_of, (None, 0)), (0, None))(rows, jnp.arange(count))

    def choose(logits: Array, position: Array) -> Array:
        return draw(truncate(logits / temperature, top_k, top_p), noise[:, :, position])

    return choose


def truncate(
    logits: Float[Array, "*n V"], top_k: int | None, top_p: float | None
) -> Float[Array, "*n V"]:
    """Keep the `top_k` likeliest tokens; then the fewest of those whose mass reaches `top_p`."""
    if top_k is None and top_p is None:
        return logits
    best, _ = jax.lax.top_k(logits, min(top_k or logits.shape[-1], logits.shape[-1]))
    if top_p is not None:
        probabilities = jax.nn.softmax(best)
        best = jnp.where(probabilities.cumsum(axis=-1) - probabilities < top_p, best, jnp.inf)
    return jnp.where(logits >= best.min(axis=-1, keepdims=True), logits, -jnp.inf)


def draw(logits: Float[Array, "*n V"], uniform: Float[Array, "*n 2"]) -> Int[Array, "*n"]:
    """Inverse-CDF sampling of a block of the vocabulary, and then of a token within it.

    That takes two random numbers and two short running sums, where the Gumbel trick takes V
    random numbers.
    """
    blocks = in_blocks(jnp.exp(logits - logits.max(axis=-1, keepdims=True)), 0)
    block = _invert_cdf(blocks.sum(axis=-1), uniform[..., 0])
    within = jnp.take_along_axis(blocks, block[..., None, None], axis=-2)[..., 0, :]
    return block * BLOCK + _invert_cdf(within, uniform[..., 1])


def _invert_cdf(mass: Array, uniform: Array) -> Array:
    """The last entry with any mass that starts at or before the draw, whatever the rounding."""
    ends = mass.cumsum(axis=-1)
    reached = (mass > 0) & (ends - mass <= uniform[..., None] * ends[..., -1:])
    return jnp.where(reached, jnp.arange(mass.shape[-1]), 0).max(axis=-1)
