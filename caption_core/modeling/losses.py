"""Token losses that spend nothing on padding.

The projection onto the vocabulary is the largest product in a step, and a third to a half of a
batch's positions are padding. So real tokens are moved to the front, and taken in chunks by a
loop that stops after the last of them. Each chunk's gradient is computed with its loss, so the
[tokens, V] logits are never whole in memory.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from caption_core.modeling.model import ban_tokens
from input_pipeline import Batch
from input_pipeline.text.vocabulary import PAD

_CHUNKS = 8
_MIN_CHUNK = 320  # each chunk also pays for a pass over the kernel's gradient


class Sums(NamedTuple):
    """What an objective returns. The step adds these up over the global batch, and divides once."""

    loss: Float[Array, ""]
    divisor: Float[Array, ""]  # tokens in XE, images in RL
    terms: dict[str, Float[Array, ""]]  # for the log, divided likewise


# From (model, batch, dropout key) to sums over the batch.
Objective = Callable[[Any, Batch, Array], Sums]


def cross_entropy(
    output: nnx.Linear,
    states: Float[Array, "B C T D"],
    captions: Int[Array, "B C T"],
    smoothing: float = 0.0,
) -> Float[Array, ""]:
    """-Σ [(1 - ε) log p(token) + ε mean_v log p(v)] over all tokens but padding."""
    return _token_loss(output, states, captions, jnp.ones(captions.shape[:2]), smoothing)


def weighted_log_probability(
    output: nnx.Linear,
    states: Float[Array, "B C T D"],
    samples: Int[Array, "B C T"],
    weights: Float[Array, "B C"],
    temperature: float = 1.0,
) -> Float[Array, ""]:
    """Σ weight · log p(sample), where p = softmax(logits / temperature) over the allowed tokens."""
    return -_token_loss(output, states, samples, weights, banned=True, temperature=temperature)


def count_tokens(captions: Int[Array, "B C T"]) -> Float[Array, ""]:
    return jnp.sum(captions != PAD, dtype=jnp.float32)


class _Tokens(NamedTuple):
    targets: Int[Array, " n"]
    positions: Int[Array, " n"]
    weights: Float[Array, " n"]


def _token_loss(
    output: nnx.Linear,
    states: Array,
    captions: Array,
    weights: Array,
    smoothing: float = 0.0,
    banned: bool = False,
    temperature: float = 1.0,
) -> Array:
    weights = jnp.where(captions != PAD, weights[..., None], 0).ravel()
    chunk = -(-len(weights) // min(_CHUNKS, max(1, len(weights) // _MIN_CHUNK)))
    padded = -(-len(weights) // chunk) * chunk
    (order,) = jnp.nonzero(weights, size=padded, fill_value=len(weights))

    def packed(values: Array) -> Array:
        return jnp.asarray(values).at[order].get(mode="fill", fill_value=0)

    tokens = _Tokens(packed(captions.ravel()), order % captions.shape[-1], packed(weights))
    bias = jnp.zeros(output.out_features) if output.bias is None else output.bias[...]
    states = packed(states.reshape(len(weights), -1))
    if temperature != 1:  # the logits are linear in these, which are far smaller
        states, bias = states / temperature, bias / temperature
    return _packed_loss(chunk, smoothing, banned, output.kernel[...], bias, states, tokens)


def _chunk_loss(logits: Array, tokens: _Tokens, smoothing: float) -> tuple[Array, Array]:
    """The loss, and its gradient in the logits: the softmax less the smoothed target."""
    top = logits.max(axis=-1, keepdims=True)
    shares = jnp.exp(logits - top)
    total = shares.sum(axis=-1, keepdims=True)
    expected = jnp.take_along_axis(logits, tokens.targets[:, None], axis=-1)[:, 0]
    if smoothing:
        expected = (1 - smoothing) * expected + smoothing * logits.mean(axis=-1)
    losses = (jnp.log(total) + top)[:, 0] - expected
    size = logits.shape[-1]
    target = (1 - smoothing) * jax.nn.one_hot(tokens.targets, size) + smoothing / size
    loss = jnp.where(tokens.weights != 0, tokens.weights * losses, 0).sum()
    return loss, tokens.weights[:, None] * (shares / total - target)


def _loss_and_gradients(
    chunk: int,
    smoothing: float,
    banned: bool,
    kernel: Array,
    bias: Array,
    states: Array,
    tokens: _Tokens,
) -> tuple[Array, tuple[Array, Array, Array]]:
    cast_kernel = kernel.astype(states.dtype)

    def add_chunk(index: Array, totals: Any) -> Any:
        loss, (d_kernel, d_bias, d_states) = totals
        rows, these = jax.tree.map(
            lambda x: jax.lax.dynamic_slice_in_dim(x, index * chunk, chunk), (states, tokens)
        )
        logits = (rows @ cast_kernel).astype(jnp.float32) + bias
        if banned:
            logits = ban_tokens(logits, these.positions)
        more, d_logits = _chunk_loss(logits, these, smoothing)
        d_cast = d_logits.astype(states.dtype)
        return loss + more, (
            d_kernel + rows.T @ d_cast,
            d_bias + d_logits.sum(axis=0),
            jax.lax.dynamic_update_slice_in_dim(d_states, d_cast @ cast_kernel.T, index * chunk, 0),
        )

    chunks = -(-jnp.count_nonzero(tokens.weights) // chunk)
    zeros = jax.tree.map(jnp.zeros_like, (kernel, bias, states))
    return jax.lax.fori_loop(0, chunks, add_chunk, (jnp.float32(0), zeros))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def _packed_loss(*arguments: Any) -> Array:
    return _loss_and_gradients(*arguments)[0]


def _scale_gradients(
    chunk: int, smoothing: float, banned: bool, gradients: tuple[Array, ...], scale: Array
) -> tuple[Array | None, ...]:
    return *((scale * gradient).astype(gradient.dtype) for gradient in gradients), None


_packed_loss.defvjp(_loss_and_gradients, _scale_gradients)
