"""A vision tower that computes like patches once (Bolya and Hoffman, 2023).

Each attention and each MLP groups the patches anew, and every patch keeps its own residual. It is
only for photos that are mostly blank, such as a shop's: on everyday ones it costs 5 of CIDEr.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from input_pipeline.encoders.siglip import Block

# Stored features were made with these: the shares of patches, and the levels that are still blank.
_MERGED, _BLANK, _LEVELS = 0.25, 0.5, 4
_STEPS = 2**14  # to a unit. A GPU adds in any order, which only whole numbers do not show.


def is_mostly_blank(
    pixels: UInt8[np.ndarray, "b side side 3"], size: int
) -> Bool[np.ndarray, " b"]:
    """Whether enough of each photo's patches, of `size` pixels a side, are of one colour."""
    count = pixels.shape[1] // size
    x = pixels[:, : count * size, : count * size].reshape(-1, count, size, count, size, 3)
    spread = x.max(axis=2).max(axis=3) - x.min(axis=2).min(axis=3)
    return (spread.max(axis=-1) <= _LEVELS).mean(axis=(1, 2)) >= _BLANK


@jax.jit  # so that one trace serves all the layers
def merging_block(block: Block, x: Float[Array, "b patches width"]) -> Array:
    # A group gets the attention of all its patches.
    x += _merged(block.attention_norm(x), lambda y, sizes: block.attention(y, y, jnp.log(sizes)))
    return x + _merged(block.mlp_norm(x), lambda y, _: block.mlp(y))


def _merged(x: Float[Array, "b patches width"], layer: Callable[[Array, Array], Array]) -> Array:
    """`layer(means, sizes)` of the groups, for each patch."""
    count = x.shape[1] - int(_MERGED * x.shape[1])
    groups = jax.vmap(_groups, (0, None))(x, count)
    total = jax.vmap(lambda values, groups: jax.ops.segment_sum(values, groups, count))
    sizes = total(jnp.ones(groups.shape, int), groups)
    sums = total(jnp.round(x * _STEPS).astype(int), groups) / _STEPS
    y = layer(sums / sizes[..., None], sizes[:, None, None])
    return jax.vmap(lambda y, groups: y[groups])(y, groups)


def _groups(x: Float[Array, "patches width"], count: int) -> Int[Array, " patches"]:
    """On a chessboard, the black squares that are most like a white one join it."""
    row, column = np.divmod(np.arange(len(x)), math.isqrt(len(x)))
    white, black = (np.flatnonzero((row + column) % 2 == colour) for colour in (0, 1))
    x /= jnp.linalg.norm(x, axis=-1, keepdims=True)
    likeness = x[black] @ x[white].T
    rank = jnp.argsort(jnp.argsort(likeness.max(axis=1)))
    of_black = jnp.where(len(white) + rank < count, len(white) + rank, likeness.argmax(axis=1))
    return jnp.concatenate([jnp.arange(len(white)), of_black])[np.argsort([*white, *black])]
