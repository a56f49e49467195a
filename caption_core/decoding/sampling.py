"""Decoding that commits to one token at each step: greedy, and sampling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from caption_core.decoding.stepper import BLOCK, Stepper, in_blocks
from caption_core.modeling.model import Carry
from input_pipeline.text.vocabulary import END, PAD, START

# From logits [B, C, V] and a position to tokens [B, C].
Choose = Callable[[Array, Array], Array]


class _RollOutState(NamedTuple):
    position: Int[Array, ""]
    tokens: Int[Array, "B C T"]  # padding from `position` on
    previous: Int[Array, "B C"]
    unfinished: Bool[Array, "B C"]
    carry: Carry
    records: Any  # a pytree of [T, B, C, ...]


def roll_out(stepper: Stepper, count: int, choose: Choose) -> Int[Array, "B C T"]:
    """Write `count` captions an image, taking the token that `choose` picks at each step.

    A caption is its words, the end token unless it hit the limit, and then padding. One for which
    the constraints left no token stops short, without an end token.
    """
    return roll_out_recording(stepper, count, choose, lambda carry: None)[0]


def roll_out_recording(
    stepper: Stepper, count: int, choose: Choose, record: Callable[[Carry], Any]
) -> tuple[Int[Array, "B C T"], Any]:
    """`roll_out`, which also gives `record(carry)` after each step, stacked time first."""
    shape, limit = (len(stepper.active), count), stepper.max_words

    def add_token(state: _RollOutState) -> _RollOutState:
        position = state.position
        logits, carry = stepper.step(state.carry, state.previous, position)
        if stepper.constrain:
            logits = stepper.constrain(logits, position, state.tokens)
        # Where every logit is -inf, `argmax` and `draw` both give token 0, which is padding.
        token = jnp.where(state.unfinished, choose(logits, position), PAD)
        records = jax.tree.map(lambda xs, x: xs.at[position].set(x), state.records, record(carry))
        return _RollOutState(
            position=position + 1,
            tokens=state.tokens.at[:, :, position].set(token),
            previous=token,
            unfinished=(token != END) & (token != PAD) & (position + 1 < limit),
            carry=carry,
            records=records,
        )

    carry = stepper.start(count)
    first = _RollOutState(
        position=jnp.int32(0),
        tokens=jnp.full((*shape, limit), PAD, jnp.int32),
        previous=jnp.full(shape, START, jnp.int32),
        unfinished=jnp.broadcast_to(stepper.active[:, None], shape),
        carry=carry,
        records=jax.tree.map(lambda x: jnp.zeros((limit, *x.shape), x.dtype), record(carry)),
    )
    last = jax.lax.while_loop(lambda state: state.unfinished.any(), add_token, first)
    return last.tokens, last.records


def argmax(logits: Float[Array, "B C V"], position: Array) -> Int[Array, "B C"]:
    """The `Choose` of greedy decoding."""
    return logits.argmax(axis=-1)


def sampler(
    key: Array,
    rows: Int[Array, " B"],
    count: int,
    max_words: int,
    temperature: float | Array = 1.0,
    top_k: int | None = None,
    top_p: float | Array | None = None,
) -> Choose:
    """The `Choose` that draws from softmax(logits / temperature), cut as `truncate` cuts it.

    Each of an image's `count` samples depends on `key`, on the image's entry in `rows` and on its
    own number. It does not depend on the other images, or on the devices.
    """

    def noise_of(row: Array, number: Array) -> Array:
        own_key = jax.random.fold_in(jax.random.fold_in(key, row), number)
        return jax.random.uniform(own_key, (max_words, 2))

    noise = jax.vmap(jax.vmap(noise_of, (None, 0)), (0, None))(rows, jnp.arange(count))

    def choose(logits: Array, position: Array) -> Array:
        return draw(truncate(logits / temperature, top_k, top_p), noise[:, :, position])

    return choose


def truncate(
    logits: Float[Array, "*n V"], top_k: int | None, top_p: float | Array | None
) -> Float[Array, "*n V"]:
    """Keep the `top_k` most probable tokens; then the fewest of those whose mass reaches `top_p`.

    The others get -inf. Tokens that tie are kept together.
    """
    if top_k is not None:
        best, _ = jax.lax.top_k(logits, min(top_k, logits.shape[-1]))
        logits = jnp.where(logits >= best.min(axis=-1, keepdims=True), logits, -jnp.inf)
    if top_p is not None:
        probabilities = jax.nn.softmax(logits)
        threshold = _nucleus_threshold(probabilities, top_p)
        logits = jnp.where(probabilities >= threshold, logits, -jnp.inf)
    return logits


def _nucleus_threshold(probabilities: Array, top_p: float | Array) -> Float[Array, "*n 1"]:
    """The highest t for which the probabilities of t or more add up to `top_p`.

    Positive floats are in the order of their bits, so t is found a bit at a time, from the highest
    that a float32 below 2 can have. That is exact, and quicker than sorting the vocabulary.
    """

    def set_bit(index: Array, bits: Array) -> Array:
        trial = bits | (1 << (29 - index))
        kept = jnp.where(probabilities >= trial.view(jnp.float32), probabilities, 0)
        return jnp.where(kept.sum(axis=-1, keepdims=True) >= top_p, trial, bits)

    zeros = jnp.zeros((*probabilities.shape[:-1], 1), jnp.int32)
    return jax.lax.fori_loop(0, 30, set_bit, zeros).view(jnp.float32)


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
