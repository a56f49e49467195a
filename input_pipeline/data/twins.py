"""Finds the same photo under two names, from its features alone.

Saving a photo again or resizing it moves its features about as far as a pocket on a catalogue's
shirt does. So twins must be close, and also much closer than either is to its other neighbours.
"""

import functools
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SKETCH_SIZE = 128
NARROW = 64  # the means of narrower features lie close by chance
_ROUNDING, _NEIGHBOUR = 0.003, 8
_ROUNDS, _BLOCK, _PLANES = 12, 256, 24


class Nearness(NamedTuple):
    """The most that twins lie apart: in all, and as a share of the way to an eighth neighbour."""

    apart: float
    of_neighbour: float


_SKETCHES = Nearness(apart=0.25, of_neighbour=1 / 3)  # Flickr8k's lie 0.39 apart


def sketch(features: np.ndarray, boxes: np.ndarray | None) -> np.ndarray:
    """A short unit vector of what lies where in an image. Runs keep these: never change it."""
    summary = features.astype(np.float32, copy=False)
    if features.shape[1] >= NARROW:
        summary = summary.mean(axis=0) if boxes is None else _by_place(boxes) @ summary
    return folded(summary, SKETCH_SIZE)


def folded(values: np.ndarray, size: int) -> np.ndarray:
    """A random projection to a unit vector, which keeps distances roughly."""
    padded = np.pad(values.ravel(), (0, -values.size % size))
    sums = (padded * _signs(padded.size)).reshape(-1, size).sum(axis=0)
    return (sums / (np.linalg.norm(sums) or 1)).astype(np.float16)


def _by_place(boxes: np.ndarray) -> np.ndarray:
    """[4, N] weights: for the whole, left against right, top against bottom, and the diagonals."""
    across, down = np.sqrt(np.float32(2)) * np.cos(np.pi * (boxes[:, :2] + boxes[:, 2:]).T / 2)
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + 1e-6)
    return sides * np.stack([np.ones_like(across), across, down, across * down])


@functools.lru_cache(maxsize=8)
def _signs(count: int) -> np.ndarray:
    """From a hash, since NumPy's random numbers may change between its releases."""
    bits = np.frombuffer(hashlib.shake_128(b"sketch").digest(count), np.uint8) & 1
    return 2 * bits.astype(np.float32) - 1


def find_twins(sketches: np.ndarray, near_enough: Nearness = _SKETCHES) -> np.ndarray:
    """For each of [images, size] sketches, the first that is of the same photo."""
    as_bytes = np.ascontiguousarray(sketches).view(f"V{sketches[0].nbytes}")[:, 0]
    _, distinct, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    ends = _close_pairs(sketches[distinct].astype(np.float32), near_enough)
    return first_linked(len(sketches), [*enumerate(distinct[copy_of]), *distinct[ends]])


def first_linked(count: int, links: Sequence[Sequence[int]]) -> np.ndarray:
    """For each of `count` images, the first that a chain of `links` joins it to."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(links), bool), tuple(np.array(links).T)), shape=(count, count))
    groups = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(groups, return_index=True)[1][groups]


def _close_pairs(points: np.ndarray, near_enough: Nearness) -> np.ndarray:
    """Each round sorts the points by their sides of some random planes, and searches in blocks."""
    points = points - points.mean(axis=0)
    random = np.random.default_rng(0)
    reach = np.full(len(points), near_enough.apart, np.float32)  # how far a point's twins may lie
    pairs, distances = [], []
    for _ in range(_ROUNDS if len(points) > _BLOCK else 1):
        sides = points @ random.standard_normal((points.shape[1], _PLANES), np.float32) > 0
        for block in np.array_split(np.lexsort(sides.T), -(-len(points) // _BLOCK)):
            near = points[block]
            squares = np.square(near).sum(axis=1)
            apart = np.sqrt(np.maximum(squares + squares[:, None] - 2 * near @ near.T, 0))
            np.fill_diagonal(apart, 0)
            rank = min(_NEIGHBOUR, len(block) - 1)
            neighbour = np.partition(apart, rank)[:, rank]
            reach[block] = np.minimum(reach[block], neighbour * near_enough.of_neighbour)
            close = apart < reach[block, None]
            close[np.arange(len(block)), (apart < _ROUNDING).argmax(axis=1)] = True
            np.fill_diagonal(close, False)
            pairs.append(block[np.argwhere(close)])
            distances.append(apart[close])
    ends = np.concatenate(pairs)
    return ends[np.concatenate(distances) < np.maximum(reach[ends].min(axis=1), _ROUNDING)]
