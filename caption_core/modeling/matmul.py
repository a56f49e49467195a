"""Matrix products for the time loops, where rows are few and many of them are padding.

Both savings are for the CPU. On an accelerator the plain product is used: a branch inside a loop
would make it wait for the host at every word.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

_FEW_ROWS = 96
_UNCACHED_KERNEL = 2**21  # entries
_KERNEL_WORTH_A_BRANCH = 2**18
_SIZES = 8


def dot_general(x: Array, kernel: Array, axes: Any, **options: Any) -> Array:
    """For `nnx.Linear(dot_general=...)`, which contracts the last axis of `x`."""
    rows = x.reshape(-1, x.shape[-1])
    if not _on_cpu() or len(rows) > _FEW_ROWS or kernel.size < _UNCACHED_KERNEL:
        return jax.lax.dot_general(x, kernel, axes, **options)
    # XLA's usual routine first repacks the whole kernel, which few rows do not repay. Given the
    # rows as columns it takes another, up to twice as fast. The barrier keeps them so.
    columns = jax.lax.optimization_barrier(rows.T)
    return jnp.einsum("ir,io->ro", columns, kernel).reshape(*x.shape[:-1], -1)


def matmul(x: Float[Array, "*n i"], kernel: Float[Array, "i o"]) -> Float[Array, "*n o"]:
    return dot_general(x, kernel, (((x.ndim - 1,), (0,)), ((), ())))


def can_skip_rows(kernel: Array) -> bool:
    return _on_cpu() and kernel.size >= _KERNEL_WORTH_A_BRANCH


def map_real_rows(
    function: Callable[[Array], Array], x: Float[Array, "*n i"], real: Bool[Array, "*n"] | None
) -> Float[Array, "*n o"]:
    """A function of rows, applied to the real ones and a few more. The rest give zero."""
    if real is None:
        return function(x)
    order = _real_first(real)

    def on_first(size: int) -> Array:
        results = function(x.reshape(real.size, -1)[order[:size]])
        return results.at[jnp.argsort(order)].get(mode="fill", fill_value=0)

    return _with_room_for(real, on_first).reshape(*real.shape, -1)


def sum_outer_products(
    x: Float[Array, "*n i"], y: Float[Array, "*n o"], real: Bool[Array, "*n"] | None
) -> Float[Array, "i o"]:
    """xᵀ y, where `y` is zero on the rows that are not real."""
    x, y = (rows.reshape(-1, rows.shape[-1]) for rows in (x, y))
    if real is None:
        return x.T @ y
    order = _real_first(real)
    return _with_room_for(real, lambda size: x[order[:size]].T @ y[order[:size]])


def _real_first(real: Array) -> Array:
    return jnp.argsort(~real.ravel(), stable=True)


def _with_room_for(real: Array, of_size: Callable[[int], Array]) -> Array:
    """Shapes are static, so a few sizes are compiled, and the least that holds the rows is run."""
    unit = -(-real.size // _SIZES)
    sizes = [*range(unit, real.size, unit), real.size]
    branches = [functools.partial(of_size, size) for size in sizes]
    return jax.lax.switch((real.sum() - 1) // unit, branches)


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"
