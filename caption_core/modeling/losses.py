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
import optax
from jaxtyping import Array, Float, Int

from caption_core.modeling.matmul import aligned, outer_products, product
from caption_core.modeling.model import ban_tokens
from caption_core.modeling.tied_output import FrozenOutput, Output
from input_pipeline import Batch
from input_pipeline.target import on_cpu
from input_pipeline.text.vocabulary import PAD

_CHUNKS = 8
_MIN_CHUNK = 320  # each chunk also pays for a pass over the kernel's gradient
_MIN_FROZEN_CHUNK = 32  # on a CPU


class Sums(NamedTuple):
    """What an objective returns. The step adds these up over the global batch, and divides once.

    Attributes:
      loss: The loss, summed over the batch.
      divisor: What the step divides it by: the number of tokens in XE, and of images in RL.
      terms: Other sums, by name. They are divided in the same way, and logged.
    """

    loss: Float[Array, ""]
    divisor: Float[Array, ""]
    terms: dict[str, Float[Array, ""]]


# From (model, batch, dropout key) to sums over the batch.
Objective = Callable[[Any, Batch, Array], Sums]


def cross_entropy(
    output: Output,
    states: Float[Array, "B C T D"],
    captions: Int[Array, "B C T"],
    smoothing: float = 0.0,
) -> Float[Array, ""]:
    """-Σ [(1 - ε) log p(token) + ε mean_v log p(v)] over all tokens but padding.

    Args:
      output: The model's output layer: p = softmax(output(states)).
      states: From `model.states`, the state that predicts each token.
      captions: The target tokens.
      smoothing: ε, the share of each target that is spread over the vocabulary.
    """
    return _token_loss(output, states, captions, jnp.ones(captions.shape[:2]), smoothing)


def weighted_log_probability(
    output: Output,
    states: Float[Array, "B C T D"],
    samples: Int[Array, "B C T"],
    weights: Float[Array, "B C"],
    temperature: float = 1.0,
) -> Float[Array, ""]:
    """Σ weight · log p(sample), where p = softmax(logits / temperature) over the allowed tokens.

    Args:
      output: The model's output layer, which gives the logits.
      states: From `model.states`, the state that predicts each token.
      samples: The sampled tokens.
      weights: One for each sample, such as its advantage. No gradient reaches them.
      temperature: The one that drew the samples.
    """
    return -_token_loss(
        output, states, samples, weights, ban_special_tokens=True, temperature=temperature
    )


def count_tokens(captions: Int[Array, "B C T"]) -> Float[Array, ""]:
    """Words and end tokens: all but padding."""
    return jnp.sum(captions != PAD, dtype=jnp.float32)


class _Tokens(NamedTuple):
    targets: Int[Array, " n"]
    positions: Int[Array, " n"]
    weights: Float[Array, " n"]


class _Gradients(NamedTuple):
    kernel: Array | None
    bias: Array
    states: Array


def _token_loss(
    output: Output,
    states: Array,
    captions: Array,
    weights: Array,
    smoothing: float = 0.0,
    ban_special_tokens: bool = False,
    temperature: float = 1.0,
) -> Array:
    weights = jnp.where(captions != PAD, weights[..., None], 0).ravel()
    kernel = output.matrix if isinstance(output, FrozenOutput) else output.kernel[...]
    least = _MIN_FROZEN_CHUNK if callable(kernel) and on_cpu() else _MIN_CHUNK
    chunk = -(-len(weights) // min(_CHUNKS, max(1, len(weights) // least)))
    padded = -(-len(weights) // chunk) * chunk
    (order,) = jnp.nonzero(weights, size=padded, fill_value=len(weights))

    def packed(values: Array) -> Array:
        return jnp.asarray(values).at[order].get(mode="fill", fill_value=0)

    tokens = _Tokens(packed(captions.ravel()), order % captions.shape[-1], packed(weights))
    bias = jnp.zeros(output.out_features) if output.bias is None else output.bias[...]
    states = packed(states.reshape(len(weights), -1))
    if temperature != 1:  # the logits are linear in these, which are far smaller
        states, bias = states / temperature, bias / temperature
    return _packed_loss(chunk, smoothing, ban_special_tokens, kernel, bias, states, tokens)


def _chunk_loss(logits: Array, tokens: _Tokens, smoothing: float) -> tuple[Array, Array]:
    """Each loss, and the gradient in the logits: the softmax less the smoothed target."""
    top = logits.max(axis=-1, keepdims=True)
    exponentials = jnp.exp(logits - top)
    total = exponentials.sum(axis=-1, keepdims=True)
    target_logit = jnp.take_along_axis(logits, tokens.targets[:, None], axis=-1)[:, 0]
    if smoothing:
        target_logit = (1 - smoothing) * target_logit + smoothing * logits.mean(axis=-1)
    losses = (jnp.log(total) + top)[:, 0] - target_logit
    size = logits.shape[-1]
    target = (1 - smoothing) * jax.nn.one_hot(tokens.targets, size) + smoothing / size
    losses = jnp.where(tokens.weights != 0, tokens.weights * losses, 0)
    return losses, tokens.weights[:, None] * (exponentials / total - target)


def _loss_and_gradients(
    chunk: int,
    smoothing: float,
    ban_special_tokens: bool,
    kernel: Any,
    bias: Array,
    states: Array,
    tokens: _Tokens,
) -> tuple[Array, _Gradients]:
    is_trained = not callable(kernel)
    ready = aligned(kernel.astype(states.dtype)) if is_trained else None

    def project(rows: Array) -> tuple[Array, Callable]:
        if ready is None:
            return jax.vjp(kernel, rows)
        logits = product("ri,io->ro", rows, ready)[:, : len(bias)]
        return logits, lambda d: (product("ro,io->ri", aligned(d), ready),)

    def add_chunk(index: Array, so_far: tuple[Array, _Gradients]) -> tuple[Array, _Gradients]:
        start, (totals, gradients) = index * chunk, so_far
        rows, chunk_tokens = jax.tree.map(
            lambda x: jax.lax.dynamic_slice_in_dim(x, start, chunk), (states, tokens)
        )
        logits, pull_back = project(rows)
        logits = logits.astype(jnp.float32) + bias
        if ban_special_tokens:
            logits = ban_tokens(logits, chunk_tokens.positions)
        losses, d_logits = _chunk_loss(logits, chunk_tokens, smoothing)
        d_cast = d_logits.astype(states.dtype)
        (d_rows,), d_kernel = pull_back(d_cast), gradients.kernel
        if d_kernel is not None:  # in float16 it could overflow: no loss scale has reached it yet
            d_kernel += outer_products(rows, aligned(d_cast), jnp.float32)
        return totals + losses, _Gradients(
            kernel=d_kernel,
            bias=gradients.bias + d_logits.sum(axis=0),
            states=jax.lax.dynamic_update_slice_in_dim(gradients.states, d_rows, start, 0),
        )

    chunks = -(-jnp.count_nonzero(tokens.weights) // chunk)
    d_kernel = None if ready is None else jnp.zeros(ready.shape)
    zeros = _Gradients(d_kernel, jnp.zeros_like(bias), jnp.zeros_like(states))
    with jax.named_scope(f"up_to_{len(states) // chunk}_chunks"):  # for profiles and kernel counts
        totals, gradients = jax.lax.fori_loop(0, chunks, add_chunk, (jnp.zeros(chunk), zeros))
    return totals.sum(), gradients


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _packed_loss(*arguments: Any) -> Array:
    return _loss_and_gradients(*arguments)[0]


@_packed_loss.defjvp
def _along_the_gradients(*arguments: Any) -> tuple[Array, Array]:
    *options, primals, tangents = arguments
    loss, gradients = _loss_and_gradients(*options, *primals)
    along = None if gradients.kernel is None else aligned(tangents[0]), *tangents[1:3]
    in_float32 = optax.tree.cast((tuple(gradients), along), jnp.float32)
    return loss, optax.tree.sum(jax.tree.map(jnp.multiply, *in_float32))
