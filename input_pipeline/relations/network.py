"""Predicates from two labels and two boxes, on top of a frequency prior.

As in Neural Motifs (Zellers et al., 2018), which TCIC's graphs follow, a network's logits are added
to the log of how often each predicate joins the two labels. This one sees no pixels and no other
objects. P is the number of predicates, and label 0 is the unknown one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from input_pipeline.data import batch

UNKNOWN = 0
_EMBEDDING_SIZE = 32
_HIDDEN_SIZE = 128
_GEOMETRY_SIZE = 15
_BACK_OFF = 3.0  # how many observations the broader estimate counts for
_THINNEST = 1e-3  # of a box's side, as a share of the pair's hull


class Pairs(NamedTuple):
    labels: batch.Array  # [pairs, 2] subject and object
    geometry: batch.Array  # [pairs, 15]


def pair_geometry(subjects: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Of boxes [pairs, 4], within the box around both, so that no image size is needed."""
    corners = np.stack([subjects, objects], axis=1).reshape(-1, 4, 2).astype(np.float64)
    corners -= corners.min(axis=1, keepdims=True)
    corners /= corners.max(axis=1, keepdims=True).clip(1e-9)
    starts, ends = corners[:, 0::2], corners[:, 1::2]  # [pairs, subject or object, x or y]
    sides = (ends - starts).clip(_THINNEST)
    areas = sides.prod(axis=2)
    shared = (ends.min(axis=1) - starts.max(axis=1)).clip(0).prod(axis=1, keepdims=True)
    centres = (starts + ends) / 2
    parts = [
        2 * corners.reshape(-1, 8) - 1,
        2 * (centres[:, 0] - centres[:, 1]),
        np.log(sides[:, 0] / sides[:, 1]) / 2,
        shared / areas,
        shared / (areas.sum(axis=1, keepdims=True) - shared),
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def log_prior(
    counts: Float[Array, "labels labels P"],
    labels: Int[Array, "pairs 2"],
    left_out: Float[Array, "pairs P"] | float = 0.0,
) -> Float[Array, "pairs P"]:
    """log P(predicate | both labels), from counts of training triplets less `left_out`.

    A rare pair leans on what each label gives alone, and an unknown label gives nothing.
    """

    def estimate(seen: jax.Array, is_known: jax.Array, broader: jax.Array) -> jax.Array:
        weights = (seen - left_out) * is_known[:, None] + _BACK_OFF * broader
        return weights / weights.sum(axis=-1, keepdims=True)

    subjects, objects = labels.T
    known = labels != UNKNOWN
    overall = (counts.sum(axis=(0, 1)) + 1) / (counts.sum() + counts.shape[2])
    of_subject = estimate(counts.sum(axis=1)[subjects], known[:, 0], overall)
    of_object = estimate(counts.sum(axis=0)[objects], known[:, 1], overall)
    independent = of_subject * of_object / overall
    independent /= independent.sum(axis=-1, keepdims=True)
    return jnp.log(estimate(counts[subjects, objects], known.all(axis=1), independent))


class RelationNetwork(nnx.Module):
    def __init__(self, labels: int, predicates: int, *, rngs: nnx.Rngs) -> None:
        self.subjects = nnx.Embed(labels, _EMBEDDING_SIZE, rngs=rngs)
        self.objects = nnx.Embed(labels, _EMBEDDING_SIZE, rngs=rngs)
        self.first = nnx.Linear(2 * _EMBEDDING_SIZE + _GEOMETRY_SIZE, _HIDDEN_SIZE, rngs=rngs)
        self.second = nnx.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE, rngs=rngs)
        # At zero, the model is the prior.
        zeros = nnx.initializers.zeros
        self.output = nnx.Linear(_HIDDEN_SIZE, 1 + predicates, kernel_init=zeros, rngs=rngs)

    def __call__(
        self, pairs: Pairs, prior: Float[Array, "pairs P"]
    ) -> tuple[Float[Array, " pairs"], Float[Array, "pairs P"]]:
        """The logit that a pair is related at all, and its predicates' logits if it is."""
        subjects, objects = pairs.labels.T
        inputs = jnp.concatenate(
            [self.subjects(subjects), self.objects(objects), pairs.geometry], 1
        )
        logits = self.output(nnx.relu(self.second(nnx.relu(self.first(inputs)))))
        return logits[:, 0], logits[:, 1:] + prior
