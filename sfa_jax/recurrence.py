"""The LSTM's arithmetic, and a product whose weight gradient leaves the time loop."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from caption_core.modeling.matmul import map_real_rows, matmul, sum_outer_products


class LSTMState(NamedTuple):
    hidden: Float[Array, "B C D"]
    cell: Float[Array, "B C D"]  # float32


def lstm(gates: Float[Array, "B C 4*D"], state: LSTMState) -> LSTMState:
    """Eq. 2 to 7, given W x + U h for the input, forget and output gates and the candidate."""
    admit, forget, emit, candidate = jnp.split(gates, 4, axis=-1)
    cell = jax.nn.sigmoid(forget) * state.cell + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    return LSTMState((jax.nn.sigmoid(emit) * jnp.tanh(cell)).astype(state.hidden.dtype), cell)


# Differentiating `x @ kernel` inside a scan adds a kernel-sized outer product at every step. A
# ledger carries each step's x and output gradient out of the backward loop instead, in the place
# of its own cotangent, and the kernel's gradient is then one large product. Its values are never
# read. Scan over it, and use each step's slice once.


class Ledger(NamedTuple):
    inputs: Float[Array, "*n inputs"]
    output_gradients: Float[Array, "*n outputs"]


Real = Bool[Array, "*n"] | None  # the rows whose products are wanted; None is all


def open_ledger(kernel: Float[Array, "inputs outputs"], shape: tuple, real: Real) -> Ledger:
    """For the products of `kernel` with inputs of [*shape, inputs], time first."""

    @jax.custom_vjp
    def blank(kernel: Array, real: Real) -> Ledger:
        return Ledger(*(jnp.zeros((*shape, size), kernel.dtype) for size in kernel.shape))

    def settle(real: Real, ledger: Ledger) -> tuple[Array, None]:
        return sum_outer_products(*ledger, real), None

    blank.defvjp(lambda kernel, real: (blank(kernel, real), real), settle)
    return blank(kernel, real)


def product(x: Array, kernel: Array, ledger: Ledger | None = None, real: Real = None) -> Array:
    """x @ kernel. With a ledger, the kernel's gradient goes through that."""
    if ledger is None:
        return matmul(x, kernel)
    return _entered_product(x, jax.lax.stop_gradient(kernel), ledger, real)


@jax.custom_vjp
def _entered_product(x: Array, kernel: Array, ledger: Ledger, real: Real) -> Array:
    return map_real_rows(lambda rows: matmul(rows, kernel), x, real)


def _enter(kept: tuple[Array, Array, Real], gradient: Array) -> tuple[Array, None, Ledger, None]:
    x, kernel, real = kept
    of_x = map_real_rows(lambda rows: jnp.einsum("...o,io->...i", rows, kernel), gradient, real)
    return of_x, None, Ledger(x, gradient), None


_entered_product.defvjp(
    lambda x, kernel, ledger, real: (_entered_product(x, kernel, ledger, real), (x, kernel, real)),
    _enter,
)


@jax.custom_jvp
def already_known(computed: Array, value: Array) -> Array:
    """`value`, with the gradient of `computed`, whose own value is then never worked out."""
    return value


already_known.defjvp(lambda primals, tangents: (primals[1], tangents[0]))
