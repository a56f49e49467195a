"""Products with frozen weights, which are most of the work.

With the few rows of a caption, a CPU spends as long on fetching weights as on multiplying. So it
holds them in the 16 bits that were published, in tiles, and widens each tile inside its cache.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from caption_core.modeling.model import Frozen
from input_pipeline.target import on_cpu

_WIDTHS = 192, 128, 64  # of a tile; the first of those that need least padding is taken
_FEW_ROWS = 8  # take the narrowest at a time, which XLA does not hand from core to core
_SIZES = 8  # of product are compiled, and the least that holds the needed rows is run

# A CPU uses its bfloat16 instructions only for a product whose sums are asked for in float32.
product = functools.partial(jnp.einsum, preferred_element_type=jnp.float32)
_slice = functools.partial(jax.lax.dynamic_slice, allow_negative_indices=False)
_put = functools.partial(jax.lax.dynamic_update_slice, allow_negative_indices=False)


class Types(NamedTuple):
    published: Any
    multiplied: Any


class FrozenMatrix(nnx.Module):
    """W [outputs, inputs] for each of some layers. An accelerator takes each as one tile."""

    def __init__(self, layers: int, outputs: int, inputs: int, types: Types) -> None:
        self.shape, self.dtype = (layers, outputs, inputs), types.multiplied
        width = _tile_width(outputs) if on_cpu() else outputs
        # Given bfloat16 as such, XLA's CPU would widen it slowly, and all at once.
        as_bits = on_cpu() and jnp.bfloat16 in types
        shape = layers, -(-outputs // width), inputs, width
        self.tiles = Frozen.blank(shape, jnp.uint16 if as_bits else self.dtype)

    def tiled(self, values: Float[np.ndarray, "layers outputs inputs"]) -> np.ndarray:
        layers, count, inputs, width = self.tiles.shape
        held = self.tiles.dtype
        values = values.astype(jnp.bfloat16 if held == jnp.uint16 else held, copy=False).view(held)
        if padding := count * width - values.shape[1]:
            values = np.pad(values, ((0, 0), (0, padding), (0, 0)))
        return np.ascontiguousarray(values.reshape(layers, count, width, inputs).swapaxes(2, 3))

    def rows(self, ids: Int[Array, "*n"]) -> Float[Array, "*n inputs"]:
        """The first layer's, as embeddings."""
        tile, column = jnp.divmod(ids, self.tiles.shape[-1])
        return _as(jnp.asarray(self.tiles[...])[0, tile, :, column], jnp.float32)

    def __call__(
        self, x: Float[Array, "rows inputs"], layer: Array | int = 0, needed: Array | None = None
    ) -> Float[Array, "rows outputs"]:
        """x Wᵀ. Rows after the first `needed` may be left at 0."""
        return _times(self.dtype, x, self.tiles[...], layer, needed)[:, : self.shape[1]]


def _tile_width(outputs: int) -> int:
    return min(_WIDTHS, key=lambda width: -outputs % width)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _times(dtype: Any, x: Array, tiles: Array, layer: Array | int, needed: Array | None) -> Array:
    """JAX's own gradient would keep every widened tile, and multiply in float32."""
    _, count, inputs, whole = tiles.shape

    def times(rows: Array) -> Array:
        width = _WIDTHS[-1] if len(rows) <= _FEW_ROWS and count > 1 else whole

        def add_columns(n: Array, y: Array) -> Array:
            tile, first = jax.lax.div(n * width, whole), jax.lax.rem(n * width, whole)
            strip = _slice(tiles, (layer, tile, 0, first), (1, 1, inputs, width))[0, 0]
            return _put(y, product("ri,io->ro", rows, _as(strip, dtype)), (0, n * width))

        return _repeated(add_columns, count * whole // width, (len(rows), count * whole))

    return _of_needed(times, x.astype(dtype), needed)


def _gradient(dtype: Any, kept: tuple[Array, Array, Array | None], d: Array) -> tuple[Any, ...]:
    tiles, layer, needed = kept
    _, count, inputs, width = tiles.shape

    def times(rows: Array) -> Array:
        def add_tile(n: Array, dx: Array) -> Array:
            columns = _slice(rows, (0, n * width), (len(rows), width))
            return dx + product("ro,io->ri", columns, _as(tiles[layer, n], dtype))

        return _repeated(add_tile, count, (len(rows), inputs))

    # Each row is brought within float16's range, so that it needs no loss scale.
    scale = abs(d).max(axis=1, keepdims=True).clip(1e-30) / 1024 if dtype == jnp.float16 else 1
    return _of_needed(times, (d / scale).astype(dtype), needed) * scale, None, None, None


_times.defvjp(lambda dtype, x, *rest: (_times(dtype, x, *rest), rest), _gradient)


def _repeated(add: Callable[[Array, Array], Array], count: int, shape: tuple[int, int]) -> Array:
    return jax.lax.fori_loop(0, count, add, jnp.zeros(shape), unroll=count == 1)


def _of_needed(times: Callable[[Array], Array], x: Array, needed: Array | None) -> Array:
    if needed is None:
        return times(x)
    counts = sorted({-(-len(x) * n // _SIZES) for n in range(1, _SIZES + 1)})
    branches = [lambda n=n: jnp.pad(times(x[:n]), ((0, len(x) - n), (0, 0))) for n in counts]
    return jax.lax.switch((jnp.array(counts) < needed).sum(), branches)


def _as(held: Array, dtype: Any) -> Array:
    if held.dtype != jnp.uint16:
        return held.astype(dtype)
    if dtype == jnp.bfloat16:
        return held.view(dtype)
    return (held.astype(jnp.uint32) << 16).view(jnp.float32).astype(dtype)
