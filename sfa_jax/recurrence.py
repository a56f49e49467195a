"""The two LSTMs, as the paper writes them (Eq. 2 to 9, 11 and 12)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from caption_core.modeling.matmul import matmul


class LSTMState(NamedTuple):
    hidden: Float[Array, "B C D"]  # h
    cell: Float[Array, "B C D"]  # m, in float32
    gates: Float[Array, "B C 4*D"] | None  # what gave them, before the sigmoids; RL records it


class Layers(NamedTuple):
    first: LSTMState
    second: LSTMState


# From an LSTM's joined inputs x and a bias b to its gates before their sigmoids: x W + b. This is
# the seam for speed. Decoding uses `plain_affine`, and training the equal one of `fast_unroll.py`.
Affine = Callable[[Array, Array], Array]


def plain_affine(kernel: Float[Array, "inputs 4*D"]) -> Affine:
    return lambda x, bias: (matmul(x, kernel.astype(x.dtype)) + bias).astype(jnp.float32)


def lstm(inputs: list[Array], bias: Array, state: LSTMState, affine: Affine) -> LSTMState:
    """Eq. 2 to 7: h = LSTM(x, h), where x joins `inputs`, and one matrix holds every W and U."""
    gates = affine(jnp.concatenate([*inputs, state.hidden], axis=-1), bias)
    input_gate, forget_gate, output_gate, candidate = jnp.split(gates, 4, axis=-1)
    cell = jax.nn.sigmoid(forget_gate) * state.cell
    cell += jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
    hidden = jax.nn.sigmoid(output_gate) * jnp.tanh(cell)
    return LSTMState(hidden.astype(state.hidden.dtype), cell, gates)


def first_lstm(word_gates: Float[Array, "B C 4*D"], previous: Layers, affine: Affine) -> LSTMState:
    """Eq. 8 and 9: x¹ = [W_e z, h²], and h¹ = LSTM(x¹, h¹), from the last word's h¹ and h².

    The word's part of x¹ needs no state, so it arrives already multiplied by its rows of the
    LSTM's matrix, as `word_gates`, with the bias added.
    """
    return lstm([previous.second.hidden], word_gates, previous.first, affine)


def second_lstm(
    attended: list[Array], first: LSTMState, previous: Layers, bias: Array, affine: Affine
) -> LSTMState:
    """Eq. 11 and 12: x² = [v̂, h¹], and h² = LSTM(x², h²), from this word's v̂ and h¹."""
    return lstm([*attended, first.hidden], bias, previous.second, affine)
