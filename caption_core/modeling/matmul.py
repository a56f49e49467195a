"""Matrix products, laid out for the faster of XLA's CPU routines, and spared rows of padding.

Both savings are for the CPU. On an accelerator the plain product is used: a branch inside a loop
would make it wait for the host at every word.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax.nnx.nn.dtypes import promote_dtype
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from input_pipeline.process import cpu_has_bfloat16
from input_pipeline.target import on_cpu

_FEW_ROWS = 96
_UNCACHED_KERNEL = 2**21  # entries: a kernel this large does not stay in the cache
_KERNEL_WORTH_A_BRANCH = 2**18  # entries
_SIZES = 8  # how many row counts are compiled


def dot_general(x: Array, kernel: Array, axes: Any, **options: Any) -> Array:
    """For `nnx.Linear(dot_general=...)`, which contracts the last axis of `x`."""
    return matmul(x, kernel)


def padded_dot_general(kernel: Float[Array, "i o"]) -> Callable[..., Array]:
    """For a loop, inside which a GPU would pad `kernel` to a multiple of 8 at every turn."""
    outputs = kernel.shape[1]
    padded = jnp.pad(kernel, [(0, 0), (0, -outputs % 8)])
    return lambda x, *_, **__: matmul(x, padded)[..., :outputs]


def matmul(x: Float[Array, "*n i"], kernel: Float[Array, "i o"]) -> Float[Array, "*n o"]:
    """x @ kernel. It has a gradient, but no forward derivative."""
    rows, kernel = promote_dtype((x.reshape(-1, x.shape[-1]), kernel))
    return _rows_times(rows, kernel).reshape(*x.shape[:-1], kernel.shape[1])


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


def can_skip_rows(kernel: Array) -> bool:
    """Whether a product with `kernel` is slow enough to repay the branch that skips padding."""
    return on_cpu() and kernel.size >= _KERNEL_WORTH_A_BRANCH


def map_masked_rows(
    function: Callable[[Array], Array], x: Float[Array, "*n i"], row_mask: Bool[Array, "*n"] | None
) -> Float[Array, "*n o"]:
    """A function of rows, applied where `row_mask` is True and to some more. The rest give 0."""
    if row_mask is None:
        return function(x)
    order = _selected_first(row_mask)

    def on_first_rows(size: int) -> Array:
        results = function(x.reshape(row_mask.size, -1)[order[:size]])
        return results.at[jnp.argsort(order)].get(mode="fill", fill_value=0)

    return _at_smallest_size(row_mask, on_first_rows).reshape(*row_mask.shape, -1)


def sum_outer_products(
    x: Float[Array, "*n i"], y: Float[Array, "*n o"], row_mask: Bool[Array, "*n"] | None
) -> Float[Array, "i o"]:
    """xᵀ y, where `y` is zero where `row_mask` is False."""
    x, y = (rows.reshape(-1, rows.shape[-1]) for rows in (x, y))
    if row_mask is None:
        return outer_products(x, y)
    order = _selected_first(row_mask)

    def on_first_rows(size: int) -> Array:
        return outer_products(x[order[:size]], y[order[:size]])

    return _at_smallest_size(row_mask, on_first_rows)


def _selected_first(row_mask: Array) -> Array:
    return jnp.argsort(~row_mask.ravel(), stable=True)


def _at_smallest_size(row_mask: Array, at_size: Callable[[int], Array]) -> Array:
    """Shapes are static, so a few sizes are compiled, and the least that holds the rows is run."""
    unit = -(-row_mask.size // _SIZES)
    sizes = [*range(unit, row_mask.size, unit), row_mask.size]
    branches = [functools.partial(at_size, size) for size in sizes]
    return jax.lax.switch((row_mask.sum() - 1) // unit, branches)
