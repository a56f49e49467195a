"""Finds the same photo under two names, from its features alone.

Saving a photo again or resizing it moves its features about as far as a pocket on a catalogue's
shirt does. So twins must be close, and also much closer than either is to its other neighbours.
"""

import functools
import hashlib

import numpy as np

SKETCH_SIZE = 128
_NARROW = 64  # the means of narrower features lie close by chance
# Distances between sketches. Halving a photo moved it by up to 0.23; Flickr8k's lie 0.39 apart.
_ROUNDING, _CLOSE = 0.003, 0.25
_NEIGHBOUR, _CLOSER_BY = 8, 3
_ROUNDS, _BLOCK, _PLANES = 12, 256, 24


def sketch(features: np.ndarray, boxes: np.ndarray | None) -> np.ndarray:
    """A short unit vector of what lies where in an image. Runs keep these: never change it."""
    summary = features.astype(np.float32, copy=False)
    if features.shape[1] >= _NARROW:
        summary = summary.mean(axis=0) if boxes is None else _by_place(boxes) @ summary
    padded = np.pad(summary.ravel(), (0, -summary.size % SKETCH_SIZE))
    folded = (padded * _signs(padded.size)).reshape(-1, SKETCH_SIZE).sum(axis=0)
    return (folded / (np.linalg.norm(folded) or 1)).astype(np.float16)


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


def find_twins(sketches: np.ndarray) -> np.ndarray:
    """For each of [images, SKETCH_SIZE] sketches, the first that is of the same photo."""
    from scipy.sparse import coo_array, csgraph

    as_bytes = np.ascontiguousarray(sketches).view(f"V{sketches[0].nbytes}")[:, 0]
    _, distinct, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    ends = _close_pairs(sketches[distinct].astype(np.float32))
    links = coo_array((np.ones(len(ends), bool), tuple(ends.T)), shape=(len(distinct),) * 2)
    groups = csgraph.connected_components(links, directed=False)[1][copy_of]
    return np.unique(groups, return_index=True)[1][groups]


def _close_pairs(points: np.ndarray) -> np.ndarray:
    """Each round sorts the points by their sides of some random planes, and searches in blocks."""
    points = points - points.mean(axis=0)
    random = np.random.default_rng(0)
    reach = np.full(len(points), _CLOSE, np.float32)  # how far a point's twins may lie
    pairs, distances = [], []
    for _ in range(_ROUNDS if len(points) > _BLOCK else 1):
        sides = points @ random.standard_normal((SKETCH_SIZE, _PLANES), np.float32) > 0
        for block in np.array_split(np.lexsort(sides.T), -(-len(points) // _BLOCK)):
            near = points[block]
            squares = np.square(near).sum(axis=1)
            apart = np.sqrt(np.maximum(squares + squares[:, None] - 2 * near @ near.T, 0))
            np.fill_diagonal(apart, 0)
            rank = min(_NEIGHBOUR, len(block) - 1)
            reach[block] = np.minimum(reach[block], np.partition(apart, rank)[:, rank] / _CLOSER_BY)
            close = apart < reach[block, None]
            close[np.arange(len(block)), (apart < _ROUNDING).argmax(axis=1)] = True
            np.fill_diagonal(close, False)
            pairs.append(block[np.argwhere(close)])
            distances.append(apart[close])
    ends = np.concatenate(pairs)
    return ends[np.concatenate(distances) < np.maximum(reach[ends].min(axis=1), _ROUNDING)]
