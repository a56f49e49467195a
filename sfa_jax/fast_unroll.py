"""Teacher forcing for the two LSTMs, made fast. Its values and gradients are the plain loop's.

It swaps each LSTM's `Affine` for one that saves work in three ways:

- Differentiating x W inside a scan adds an outer product the size of W at every word. Here the
  backward loop only collects each word's x and output gradient, and W's gradient is one large
  product after it.
- On a CPU, the rows of captions that have ended are not multiplied.
- In RL, the gates that the sampler computed are not computed again.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from caption_core.modeling.matmul import (
    can_skip_rows,
    map_masked_rows,
    matmul,
    product,
    sum_outer_products,
)
from input_pipeline.target import on_cpu
from sfa_jax.recurrence import Affine, Layers

RowMask = Bool[Array, "*n"] | None  # True on the rows whose results are read; None is all
# A loop takes a GPU kernel for each array that it stores for the gradient, at every word.
_UNROLLED_WORDS = 24


class _GradientTape(NamedTuple):
    """Zeros that are never read. Their cotangent carries these out of the backward loop."""

    inputs: Float[Array, "*n inputs"]
    output_gradients: Float[Array, "*n outputs"]


class _WordInputs(NamedTuple):
    """What the scan slices for each word. The sequences have an entry for each LSTM."""

    word_gates: Array
    tapes: Sequence[_GradientTape]
    recorded_gates: Sequence[Array | None]
    row_mask: RowMask


def unroll(
    advance: Callable[[Layers, Array, Sequence[Affine]], Layers],
    start: Layers,
    words: Float[Array, "T B C E"],
    word_kernel: Array,
    word_bias: Array,
    kernels: Sequence[Array],
    row_mask: Bool[Array, "T B C"] | None,
    recorded_gates: Sequence[Array] | None,
) -> list[Float[Array, "T B C D"]]:
    """h¹ and h² after each of `words`.

    Args:
      advance: One word: from (the LSTMs' states, the word's gates, each LSTM's `Affine`) to the
        next states. It must call each `Affine` exactly once.
      start: The states before the first word.
      words: The embeddings of the words that are read.
      word_kernel: With `word_bias`, it maps an embedding to its part of the first LSTM's gates.
      word_bias: The first LSTM's bias.
      kernels: Each LSTM's matrix for its other inputs.
      row_mask: False where the states need not be right. None keeps all of them right.
      recorded_gates: Each LSTM's gates [T, B, C, 4 D], if a sampler has just computed them.
    """
    word_kernel, *kernels = (kernel.astype(words.dtype) for kernel in (word_kernel, *kernels))
    row_mask = row_mask if can_skip_rows(kernels[0]) else None
    word_tape, *tapes = (_new_tape(k, words.shape[:-1], row_mask) for k in (word_kernel, *kernels))
    word_gates = _taped_matmul(words, jax.lax.stop_gradient(word_kernel), word_tape, row_mask)

    def read_word(layers: Layers, word: _WordInputs) -> tuple[Layers, list[Array]]:
        affines = [
            functools.partial(_fast_affine, kernel, tape, recorded, word.row_mask)
            for kernel, tape, recorded in zip(kernels, word.tapes, word.recorded_gates, strict=True)
        ]
        layers = advance(layers, word.word_gates, affines)
        return _without_gates(layers), [layer.hidden for layer in layers]

    inputs = _WordInputs(word_gates + word_bias, tapes, recorded_gates or (None, None), row_mask)
    at_once = 1 if on_cpu() else _UNROLLED_WORDS
    return jax.lax.scan(read_word, _without_gates(start), inputs, unroll=at_once)[1]


def _without_gates(layers: Layers) -> Layers:
    return Layers(*(layer._replace(gates=None) for layer in layers))


def _fast_affine(
    kernel: Array,
    tape: _GradientTape,
    recorded: Array | None,
    row_mask: RowMask,
    x: Array,
    bias: Array,
) -> Array:
    gates = _taped_matmul(x, jax.lax.stop_gradient(kernel), tape, row_mask) + bias
    gates = gates.astype(jnp.float32)
    return gates if recorded is None else _substitute_value(gates, recorded)


def _new_tape(kernel: Array, shape: tuple[int, ...], row_mask: RowMask) -> _GradientTape:
    """For inputs of [*shape, inputs], time first. Its backward pass gives the kernel's gradient."""

    @jax.custom_vjp
    def zeros(kernel: Array, row_mask: RowMask) -> _GradientTape:
        return _GradientTape(*(jnp.zeros((*shape, size), kernel.dtype) for size in kernel.shape))

    def backward(row_mask: RowMask, tape: _GradientTape) -> tuple[Array, None]:
        return sum_outer_products(tape.inputs, tape.output_gradients, row_mask), None

    zeros.defvjp(lambda kernel, row_mask: (zeros(kernel, row_mask), row_mask), backward)
    return zeros(kernel, row_mask)


@jax.custom_vjp
def _taped_matmul(x: Array, kernel: Array, tape: _GradientTape, row_mask: RowMask) -> Array:
    """x @ kernel, whose backward pass fills `tape` in place of the kernel's gradient."""
    return map_masked_rows(lambda rows: matmul(rows, kernel), x, row_mask)


def _taped_matmul_forward(
    x: Array, kernel: Array, tape: _GradientTape, row_mask: RowMask
) -> tuple[Array, tuple[Array, Array, RowMask]]:
    return _taped_matmul(x, kernel, tape, row_mask), (x, kernel, row_mask)


def _taped_matmul_backward(
    residuals: tuple[Array, Array, RowMask], gradient: Array
) -> tuple[Array, None, _GradientTape, None]:
    x, kernel, row_mask = residuals
    d_x = map_masked_rows(lambda d: product("...o,io->...i", d, kernel), gradient, row_mask)
    return d_x, None, _GradientTape(x, gradient), None


_taped_matmul.defvjp(_taped_matmul_forward, _taped_matmul_backward)


@jax.custom_jvp
def _substitute_value(computed: Array, value: Array) -> Array:
    """`value`, with the gradient of `computed`. XLA then drops the work of computing that."""
    return value


_substitute_value.defjvp(lambda primals, tangents: (primals[1], tangents[0]))
