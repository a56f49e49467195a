"""Products with frozen weights, which are most of a step's work, and on a CPU skip the padding."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from input_pipeline.target import on_cpu

_SIZES = 8  # of product are compiled, and the least that holds the real rows is run

# A CPU uses its bfloat16 instructions only for a product whose sums are asked for in float32.
product = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)


@jax.custom_vjp
def times_frozen(
    x: Float[Array, "*n i"], weight: Float[Array, "o i"], real: Bool[Array, "*n"]
) -> Float[Array, "*n o"]:
    """x Wᵀ in the `real` rows. JAX's own gradient would be in float32, at under half the speed."""
    return _by_rows("ri,oi->ro", x, weight, real)


times_frozen.defvjp(
    lambda x, weight, real: (times_frozen(x, weight, real), (weight, real)),
    lambda kept, d: (_by_rows("ro,oi->ri", d, *kept), None, None),
)


def _by_rows(axes: str, x: Array, weight: Array, real: Array) -> Array:
    rows = x.reshape(real.size, -1).astype(weight.dtype)
    if not on_cpu():
        return product(axes, rows, weight).reshape(*real.shape, -1)
    order = jnp.argsort(~real.ravel())
    places = jnp.argsort(order)

    def of_first(count: int) -> Array:
        return product(axes, rows[order[:count]], weight).at[places].get(mode="fill", fill_value=0)

    counts = sorted({-(-real.size * n // _SIZES) for n in range(1, _SIZES + 1)})
    branches = [functools.partial(of_first, count) for count in counts]
    y = jax.lax.switch((jnp.array(counts) < real.sum()).sum(), branches)
    return y.reshape(*real.shape, -1)
