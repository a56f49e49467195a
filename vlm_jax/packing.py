"""Tokens as the rows of a matrix. A CPU computes no padding, and like tokens only once."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from input_pipeline.target import on_cpu


class Packing(NamedTuple):
    """On an accelerator, the rows are simply the tokens in order."""

    shape: tuple[int, ...]
    tokens: Int[Array, " rows"] | None = None  # that each row holds, the needed ones first
    rows: Int[Array, "B C T"] | None = None  # that each token is read from
    needed: Int[Array, ""] | None = None

    @classmethod
    def of(cls, real: Bool[Array, "B C T"], twins: Int[Array, "B C T"]) -> "Packing":
        """Each token's twin, by its flat index, is the first that is sure to have its states."""
        if not on_cpu():
            return cls(real.shape)
        is_needed = jnp.zeros(real.size, bool).at[twins].max(real)
        tokens = jnp.argsort(~is_needed)
        return cls(real.shape, tokens, jnp.argsort(tokens)[twins], is_needed.sum())

    def pack(self, x: Float[Array, "B C T D"]) -> Float[Array, "rows D"]:
        x = x.reshape(-1, x.shape[-1])
        return x if self.tokens is None else _taken(x, self.tokens)

    def unpack(self, x: Float[Array, "rows D"]) -> Float[Array, "B C T D"]:
        return x.reshape(*self.shape, -1) if self.rows is None else _taken(x, self.rows)


def first_alike(tokens: Int[Array, "B C T"]) -> Int[Array, "B C T"]:
    """Each token's twin, which is in the image's first caption that has begun the same way."""
    images, captions, length = tokens.shape
    agrees = jnp.cumsum(tokens[:, :, None] != tokens[:, None], axis=-1) == 0
    first = jnp.arange(images)[:, None, None] * captions + agrees.argmax(axis=2)
    return first * length + jnp.arange(length)


def _taken(x: Array, places: Array) -> Array:
    return x.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)
