"""Teacher forcing for the two LSTMs, made fast. Its values and gradients are the plain loop's.

It runs the model's own `_advance`, with stand-ins for the LSTMs' layers, each of which must be
called once a word. They save work in three ways:

- Differentiating x W inside a scan adds an outer product the size of W at every word. Here the
  backward loop only collects each word's x and output gradient, and W's gradient is one large
  product after it.
- On a CPU, the rows of captions that have ended are not multiplied. An accelerator would wait for
  the host at each such branch.
- In RL, the gates that the sampler computed are not computed again.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.dropout import Dropout
from caption_core.modeling.matmul import matmul, outer_products, product
from caption_core.modeling.model import shift_right
from input_pipeline.target import on_cpu
from input_pipeline.text.vocabulary import PAD
from sfa_jax.model import SFA, Encoding, Layers

RowMask = Bool[Array, "*n"] | None  # True on the rows whose results are read; None is all
# A loop takes a GPU kernel for each array that it stores for the gradient, at every word.
_UNROLLED_WORDS = 24
_KERNEL_WORTH_A_BRANCH = 2**18  # entries
_SIZES = 8  # how many row counts are compiled


class _GradientTape(NamedTuple):
    """Zeros that are never read. Their cotangent carries these out of the backward loop."""

    inputs: Float[Array, "*n inputs"]
    output_gradients: Float[Array, "*n outputs"]


def unroll(
    model: SFA,
    memory: Encoding,
    captions: Int[Array, "B C T"],
    dropout: Dropout,
    recorded_gates: Sequence[Array | None],
) -> list[Float[Array, "T B C D"]]:
    """`SFA._unroll`. `recorded_gates` are each LSTM's, if a sampler has just computed them."""
    previous, row_mask = jnp.moveaxis(shift_right(captions), 2, 0), None
    if on_cpu() and model.first.kernel.size >= _KERNEL_WORTH_A_BRANCH:
        row_mask = jnp.moveaxis(jax.lax.cummax(captions, axis=2, reverse=True) != PAD, 2, 0)
    word_kernel, *kernels = (
        layer.kernel[...].astype(model.config.dtype)
        for layer in (model.first_from_word, model.first, model.second)
    )
    word_tape, *tapes = (_new_tape(k, previous.shape, row_mask) for k in (word_kernel, *kernels))

    def read_word(layers: Layers, word: tuple) -> tuple[Layers, list[Array]]:
        word_gates, tapes, recorded, row_mask = word
        fast: Any = nnx.clone(model)
        # The word's gates go in as the first layer's bias, since the record includes them.
        fast.first = _stand_in(kernels[0], word_gates, tapes[0], row_mask, recorded[0])
        fast.second = _stand_in(kernels[1], fast.second.bias[...], tapes[1], row_mask, recorded[1])
        layers = fast._advance(memory, layers, word_gates=0)
        return layers, [layer.hidden for layer in layers]

    fast: Any = nnx.clone(model)
    fast.first_from_word = _stand_in(
        word_kernel, fast.first_from_word.bias[...], word_tape, row_mask
    )
    words = fast._word_gates(memory, previous, dropout), tapes, recorded_gates, row_mask
    start = model.start(memory, *captions.shape[1:])
    return jax.lax.scan(read_word, start, words, unroll=1 if on_cpu() else _UNROLLED_WORDS)[1]


def _stand_in(
    kernel: Array,
    bias: Array,
    tape: _GradientTape,
    row_mask: RowMask,
    recorded: Array | None = None,
) -> Callable[[Array], Array]:
    def layer(x: Array) -> Array:
        gates = _taped_matmul(x.astype(kernel.dtype), jax.lax.stop_gradient(kernel), tape, row_mask)
        gates = (gates + bias).astype(jnp.float32)
        return gates if recorded is None else _substitute_value(gates, recorded)

    return layer


def _new_tape(kernel: Array, shape: tuple[int, ...], row_mask: RowMask) -> _GradientTape:
    """For inputs of [*shape, inputs], time first. Its backward pass gives the kernel's gradient."""

    @jax.custom_vjp
    def zeros(kernel: Array, row_mask: RowMask) -> _GradientTape:
        return _GradientTape(*(jnp.zeros((*shape, size), kernel.dtype) for size in kernel.shape))

    def backward(row_mask: RowMask, tape: _GradientTape) -> tuple[Array, None]:
        x, d = (jax.lax.collapse(rows, 0, -1) for rows in tape)
        return _on_rows(row_mask, lambda rows: outer_products(x[rows], d[rows])), None

    zeros.defvjp(lambda kernel, row_mask: (zeros(kernel, row_mask), row_mask), backward)
    return zeros(kernel, row_mask)


@jax.custom_vjp
def _taped_matmul(x: Array, kernel: Array, tape: _GradientTape, row_mask: RowMask) -> Array:
    """x @ kernel, whose backward pass fills `tape` in place of the kernel's gradient."""
    return _map_rows(lambda rows: matmul(rows, kernel), x, row_mask)


def _taped_matmul_forward(x: Array, kernel: Array, tape: _GradientTape, row_mask: RowMask) -> tuple:
    return _taped_matmul(x, kernel, tape, row_mask), (x, kernel, row_mask)


def _taped_matmul_backward(residuals: tuple, gradient: Array) -> tuple:
    x, kernel, row_mask = residuals
    d_x = _map_rows(lambda d: product("...o,io->...i", d, kernel), gradient, row_mask)
    return d_x, None, _GradientTape(x, gradient), None


_taped_matmul.defvjp(_taped_matmul_forward, _taped_matmul_backward)


@jax.custom_jvp
def _substitute_value(computed: Array, value: Array) -> Array:
    """`value`, with the gradient of `computed`. XLA then drops the work of computing that."""
    return value


_substitute_value.defjvp(lambda primals, tangents: (primals[1], tangents[0]))


def _map_rows(
    function: Callable[[Array], Array], x: Float[Array, "*n i"], row_mask: RowMask
) -> Float[Array, "*n o"]:
    """A function of rows, applied where `row_mask` is True and to some more. The rest give 0."""
    if row_mask is None:
        return function(x)
    places = jnp.argsort(_selected_first(row_mask))

    def spread(rows: Array) -> Array:
        return function(jax.lax.collapse(x, 0, -1)[rows]).at[places].get(mode="fill", fill_value=0)

    return _on_rows(row_mask, spread).reshape(*row_mask.shape, -1)


def _on_rows(row_mask: RowMask, function: Callable[[Any], Array]) -> Array:
    """Calls `function` with the indices of the selected rows, and of as few others as it can.

    Shapes are static, so a few sizes are compiled, and the least that holds the rows is run.
    """
    if row_mask is None:
        return function(slice(None))
    order, unit = _selected_first(row_mask), -(-row_mask.size // _SIZES)
    sizes = [*range(unit, row_mask.size, unit), row_mask.size]
    branches = [lambda size=size: function(order[:size]) for size in sizes]
    return jax.lax.switch((row_mask.sum() - 1) // unit, branches)


def _selected_first(row_mask: Array) -> Array:
    return jnp.argsort(~row_mask.ravel(), stable=True)
