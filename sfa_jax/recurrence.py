"""The LSTM's arithmetic, and a product whose weight gradient leaves the time loop."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class LSTMState(NamedTuple):
    hidden: Float[Array, "B C D"]
    cell: Float[Array, "B C D"]  # float32


def lstm(gates: Float[Array, "B C 4*D"], state: LSTMState) -> LSTMState:
    """Eq. 2 to 7, given W x + U h for the input, forget and output gates and the candidate."""
    admit, forget, emit, candidate = jnp.split(gates.astype(jnp.float32), 4, axis=-1)
    cell = jax.nn.sigmoid(forget) * state.cell + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    return LSTMState((jax.nn.sigmoid(emit) * jnp.tanh(cell)).astype(state.hidden.dtype), cell)


# Differentiating `x @ kernel` inside a scan adds a kernel-sized outer product at every step. A
# ledger carries each step's x and output gradient out of the backward loop instead, in the place
# of its own cotangent, and the kernel's gradient is then one large product. Its values are never
# read. Scan over it, and use each step's slice once.


class Ledger(NamedTuple):
    inputs: Float[Array, "*n inputs"]
    output_gradients: Float[Array, "*n outputs"]


def open_ledger(kernel: Float[Array, "inputs outputs"], shape: tuple[int, ...]) -> Ledger:
    """For the products of `kernel` with inputs of [*shape, inputs], time first."""

    @jax.custom_vjp
    def blank(kernel: Array) -> Ledger:
        return Ledger(*(jnp.zeros((*shape, size), kernel.dtype) for size in kernel.shape))

    def settle(_: None, ledger: Ledger) -> tuple[Array]:
        inputs, gradients = (x.reshape(-1, x.shape[-1]) for x in ledger)
        return (inputs.T @ gradients,)

    blank.defvjp(lambda kernel: (blank(kernel), None), settle)
    return blank(kernel)


def product(x: Array, kernel: Array, ledger: Ledger | None) -> Array:
    """x @ kernel. With a ledger, the kernel's gradient goes through that."""
    if ledger is None:
        return x @ kernel
    return _entered_product(x, jax.lax.stop_gradient(kernel), ledger)


@jax.custom_vjp
def _entered_product(x: Array, kernel: Array, ledger: Ledger) -> Array:
    return x @ kernel


def _enter(kept: tuple[Array, Array], gradient: Array) -> tuple[Array, None, Ledger]:
    x, kernel = kept
    return jnp.einsum("...o,io->...i", gradient, kernel), None, Ledger(x, gradient)


_entered_product.defvjp(lambda x, kernel, ledger: (x @ kernel, (x, kernel)), _enter)
