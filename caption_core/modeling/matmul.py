"""Matrix products, laid out for the faster of XLA's CPU routines."""

import jax
import jax.numpy as jnp
from flax.nnx.nn.dtypes import promote_dtype
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from input_pipeline.process import cpu_has_bfloat16
from input_pipeline.target import on_cpu

_FEW_ROWS = 96
_UNCACHED_KERNEL = 2**21  # entries: a kernel this large does not stay in the cache


def matmul(x: Float[Array, "*n i"], kernel: Float[Array, "i o"]) -> Float[Array, "*n o"]:
    """x @ kernel. It has a gradient, but no forward derivative."""
    rows, kernel = promote_dtype((x.reshape(-1, x.shape[-1]), kernel))
    return _rows_times(rows, kernel).reshape(*x.shape[:-1], kernel.shape[1])


def aligned(x: Float[Array, "r o"]) -> Float[Array, "r p"]:
    """With the zeros that a GPU would otherwise add to each row at every turn of a loop."""
    return x if on_cpu() else jnp.pad(x, [(0, 0), (0, -x.shape[1] % 8)])


def product(axes: str, first: Array, second: Array, dtype: DTypeLike | None = None) -> Array:
    """`jnp.einsum`, through a CPU's bfloat16 instructions where the type or precision allows.

    XLA uses them only for bfloat16 operands and a float32 result, and ignores the precision.
    """
    allowed = (first.dtype.name, second.dtype.name, jax.default_matmul_precision.value)
    if not ("bfloat16" in allowed and on_cpu() and cpu_has_bfloat16()):
        return jnp.einsum(axes, first, second, preferred_element_type=dtype)
    operands = first.astype(jnp.bfloat16), second.astype(jnp.bfloat16)
    sums = jnp.einsum(axes, *operands, preferred_element_type=jnp.float32)
    return sums.astype(dtype or first.dtype)


@jax.custom_vjp
def _rows_times(rows: Float[Array, "r i"], kernel: Float[Array, "i o"]) -> Float[Array, "r o"]:
    # XLA's usual routine first repacks the whole kernel, which few rows do not repay.
    if len(rows) <= _FEW_ROWS and kernel.size >= _UNCACHED_KERNEL:
        return jnp.einsum("ir,io->ro", _as_columns(rows), kernel)
    return product("ri,io->ro", rows, kernel)


def _gradients(operands: tuple[Array, Array], d: Float[Array, "r o"]) -> tuple[Array, Array]:
    rows, kernel = operands
    return product("ro,io->ri", d, kernel), outer_products(rows, d)


_rows_times.defvjp(lambda *operands: (_rows_times(*operands), operands), _gradients)


def outer_products(
    x: Float[Array, "r i"], y: Float[Array, "r o"], dtype: DTypeLike | None = None
) -> Float[Array, "i o"]:
    """xᵀ y, from a copy of xᵀ, for which XLA has a faster routine."""
    return product("ir,ro->io", _as_columns(x), y, dtype)


def _as_columns(rows: Float[Array, "r i"]) -> Float[Array, "i r"]:
    """On a CPU, a true copy. XLA would fold a transposition into the product, or into a layout."""
    if not on_cpu():
        return rows.T
    return jax.lax.optimization_barrier(rows.T.ravel()).reshape(rows.shape[::-1])
