"""How the layers' arrays lie in memory. Nothing here changes a result, and `Plain` is the test."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from caption_core.modeling.dropout import Dropout
from input_pipeline.target import on_cpu

_MANY_NODES, _FEW_IMAGES = 320, 4


class Plain:
    """The axes lie as they are written, which suits a CPU."""

    def each_position(self, function: Callable[..., Array], *xs: Float[Array, "*n T D"]) -> Array:
        """Applies a `function` that treats each position alike."""
        return function(*xs)

    def drop(self, dropout: Dropout, x: Array, rate: float) -> Array:
        """Dropout inside `each_position`, with the same mask in every layout."""
        return jnp.moveaxis(dropout(jnp.moveaxis(x, -2, 0), rate), 0, -2)

    def split_heads(self, x: Float[Array, "*n T D"], heads: int) -> Float[Array, "*n heads T d"]:
        return x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3)

    def join_heads(self, x: Float[Array, "*n heads T d"]) -> Float[Array, "*n T D"]:
        return jax.lax.collapse(x.swapaxes(-2, -3), -2)

    def einsum(self, axes: str, first: Array, second: Array) -> Array:
        """A product for each head, where "..." in `axes` stands for all but the last two."""
        return jnp.einsum(axes, first, second)


class PositionsFirst(Plain):
    """With the positions' axis first, a GPU multiplies each head's slice where it lies.

    In any other order it first copies the queries, keys and values. XLA cancels the moves between
    one call and the next.
    """

    def each_position(self, function: Callable[..., Array], *xs: Array) -> Array:
        return jnp.moveaxis(function(*(jnp.moveaxis(x, -2, 0) for x in xs)), 0, -2)

    def drop(self, dropout: Dropout, x: Array, rate: float) -> Array:
        return dropout(x, rate)

    def split_heads(self, x: Array, heads: int) -> Array:
        *outer, length, width = x.shape
        split = jnp.moveaxis(x, -2, 0).reshape(length, -1, width // heads)
        return split.swapaxes(0, 1).reshape(*outer, heads, length, -1)

    def join_heads(self, x: Array) -> Array:
        joined = jax.lax.collapse(x, 0, -2).swapaxes(0, 1).reshape(x.shape[-2], *x.shape[:-3], -1)
        return jnp.moveaxis(joined, 0, -2)

    def einsum(self, axes: str, first: Array, second: Array) -> Array:
        products = jnp.einsum(axes, *(jax.lax.collapse(x, 0, -2) for x in (first, second)))
        return products.reshape(*first.shape[:-1], -1)


def layout() -> Plain:
    return Plain() if on_cpu() else PositionsFirst()


def in_bounded_memory(
    layer: Callable[[Array, Array, Dropout], Array],
    nodes: Float[Array, "B M D"],
    mask: Bool[Array, "B #M M"],
    dropout: Dropout,
) -> Array:
    """Attention weights grow as M², so large images go a few at a time, and store none."""
    if nodes.shape[1] <= _MANY_NODES:
        return layer(nodes, mask, dropout)

    @jax.checkpoint
    def of_image(image: Array) -> Array:
        return layer(nodes[image][None], mask[image][None], dropout.for_turn(image))[0]

    return jax.lax.map(of_image, jnp.arange(len(nodes)), batch_size=_FEW_IMAGES)
