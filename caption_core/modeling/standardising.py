"""Standardises region features by statistics that are kept among a model's weights."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

# The statistics' names among the weights, in a model that keeps a `Standardise` as `standardise`.
MEAN, DEVIATION = "standardise.mean", "standardise.deviation"


class Standardise(nnx.Module):
    """(f - mean) / deviation. The trainer sets both, and never updates them."""

    def __init__(self, feature_size: int) -> None:
        self.mean = nnx.BatchStat(jnp.zeros(feature_size))
        self.deviation = nnx.BatchStat(jnp.ones(feature_size))

    def __call__(self, features: Float[Array, "*n F"]) -> Float[Array, "*n F"]:
        mean, deviation = jax.lax.stop_gradient((self.mean[...], self.deviation[...]))
        return (features - mean) / deviation


def feature_statistics(images: Iterable[Float[np.ndarray, "N F"]]) -> dict[str, np.ndarray]:
    """The weights of a `Standardise`, from every region of `images`, in one pass.

    All dimensions share one deviation. With one each, the weakest directions of features that PCA
    has reduced would become as large as the strongest.
    """
    count, total, squares = 0, np.zeros(1), np.zeros(1)
    for regions in images:
        regions = regions.astype(np.float64)
        count += len(regions)
        total, squares = total + regions.sum(axis=0), squares + np.square(regions).sum(axis=0)
    mean = total / count
    deviation = np.sqrt(max((squares / count - mean**2).mean(), 0))
    is_constant = deviation <= 1e-6 * np.abs(mean).max()
    return {
        MEAN: mean.astype(np.float32),
        DEVIATION: np.full(len(mean), 1 if is_constant else deviation, np.float32),
    }
