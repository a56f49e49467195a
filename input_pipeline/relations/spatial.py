"""Relations read off the boxes, for data that has no scene graphs."""

import numpy as np

from input_pipeline.readers.records import MAX_RELATIONS

PREDICATES = ("inside", "covers", "overlaps", "left of", "right of", "above", "below")
SOURCE = {"name": "spatial", "version": 1}

_CONTAINED = 0.9  # the share of a box that must lie within the other
_OVERLAPPING = 0.3  # intersection over union
_GRID_DECIMALS = 4  # so that rounding errors do not choose among equal neighbours


def spatial_relations(boxes: np.ndarray, is_grid: bool = False) -> np.ndarray:
    """Relate each region to its closest other; rows of (subject, predicate, object).

    Closeness is generalised IoU, which also ranks boxes that do not touch. Where there are more
    than `MAX_RELATIONS` regions, the closest pairs are kept.

    In a grid, whose first box is the whole image, every cell would only be "inside" that box. So
    a cell gets its first neighbour in reading order.
    """
    if len(boxes) < 2:
        return np.zeros((0, 3), np.int32)
    # [x or y, region]: NumPy is several times slower over a last axis of two.
    starts, ends = np.ascontiguousarray(boxes.T).reshape(2, 2, -1)
    both_starts, both_ends = ((edges[:, :, None], edges[:, None]) for edges in (starts, ends))
    area = _area(starts, ends)
    shared = _area(np.maximum(*both_starts), np.minimum(*both_ends))
    hull = _area(np.minimum(*both_starts), np.maximum(*both_ends))
    union = area[:, None] + area - shared
    closeness = shared / union - (hull - union) / hull
    if is_grid:
        closeness = closeness.round(_GRID_DECIMALS)
        closeness[:, 0] = -np.inf
    np.fill_diagonal(closeness, -np.inf)

    subjects = np.sort(np.argsort(-closeness.max(axis=1), kind="stable")[:MAX_RELATIONS])
    objects = closeness.argmax(axis=1)[subjects]
    overlap = shared[subjects, objects]
    inside = overlap >= _CONTAINED * area[subjects]
    covers = overlap >= _CONTAINED * area[objects]
    centres = (starts + ends) / 2
    rightward, downward = centres[:, subjects] - centres[:, objects]
    sideways = np.abs(rightward) >= np.abs(downward)
    # The first that holds wins, in the order of PREDICATES.
    holds = [
        inside & ~covers,
        covers & ~inside,
        overlap >= _OVERLAPPING * union[subjects, objects],
        sideways & (rightward < 0),
        sideways,
        downward < 0,
        downward >= 0,
    ]
    return np.stack([subjects, np.argmax(holds, axis=0), objects], axis=1).astype(np.int32)


def _area(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Never quite zero, so that flat boxes can be divided by."""
    return np.maximum(ends - starts, 1e-6).prod(axis=0)
