"""Matrix products for the time loops, where rows are few and many of them are padding.

Both savings are for the CPU. On an accelerator the plain product is used: a branch inside a loop
would make it wait for the host at every word. The choice is made when a program is lowered, so it
follows the program's target, whatever the machine's own backend.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

_FEW_ROWS = 96
_UNCACHED_KERNEL = 2**21  # entries: a kernel this large does not stay in the cache
_KERNEL_WORTH_A_BRANCH = 2**18  # entries
_SIZES = 8  # how many row counts are compiled


def dot_general(x: Array, kernel: Array, axes: Any, **options: Any) -> Array:
    """For `nnx.Linear(dot_general=...)`, which contracts the last axis of `x`."""
    rows = x.reshape(-1, x.shape[-1])
    if len(rows) > _FEW_ROWS or kernel.size < _UNCACHED_KERNEL:
        return jax.lax.dot_general(x, kernel, axes, **options)
    # XLA's usual routine first repacks the whole kernel, which few rows do not repay. Given the
    # rows as columns it takes another, up to twice as fast. The barrier keeps them so, and
    # without it XLA folds the transposition away.
    columns = jax.lax.platform_dependent(
        rows.T, cpu=jax.lax.optimization_barrier, default=lambda columns: columns
    )
    return jnp.einsum("ir,io->ro", columns, kernel).reshape(*x.shape[:-1], -1)


def matmul(x: Float[Array, "*n i"], kernel: Float[Array, "i o"]) -> Float[Array, "*n o"]:
    """x @ kernel, by the faster of `dot_general`'s routines."""
    return dot_general(x, kernel, (((x.ndim - 1,), (0,)), ((), ())))


def can_skip_rows(kernel: Array) -> bool:
    """Whether a product with `kernel` is slow enough to repay the branch that skips padding."""
    return kernel.size >= _KERNEL_WORTH_A_BRANCH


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

    return jax.lax.platform_dependent(
        cpu=lambda: _at_smallest_size(row_mask, on_first_rows).reshape(*row_mask.shape, -1),
        default=lambda: function(x),
    )


def sum_outer_products(
    x: Float[Array, "*n i"], y: Float[Array, "*n o"], row_mask: Bool[Array, "*n"] | None
) -> Float[Array, "i o"]:
    """xᵀ y, where `y` is zero where `row_mask` is False."""
    x, y = (rows.reshape(-1, rows.shape[-1]) for rows in (x, y))
    if row_mask is None:
        return x.T @ y
    order = _selected_first(row_mask)
    return jax.lax.platform_dependent(
        cpu=lambda: _at_smallest_size(row_mask, lambda size: x[order[:size]].T @ y[order[:size]]),
        default=lambda: x.T @ y,
    )


def _selected_first(row_mask: Array) -> Array:
    return jnp.argsort(~row_mask.ravel(), stable=True)


def _at_smallest_size(row_mask: Array, at_size: Callable[[int], Array]) -> Array:
    """Shapes are static, so a few sizes are compiled, and the least that holds the rows is run."""
    unit = -(-row_mask.size // _SIZES)
    sizes = [*range(unit, row_mask.size, unit), row_mask.size]
    branches = [functools.partial(at_size, size) for size in sizes]
    return jax.lax.switch((row_mask.sum() - 1) // unit, branches)
