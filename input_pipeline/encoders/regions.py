"""Boxes from 0 to 1 that every photo gets, and the patches that a box covers."""

import numpy as np


def grid_boxes(side: int) -> np.ndarray:
    """[side * side, 4], in reading order. A side of 1 gives the whole photo."""
    corners = [(x, y, x + 1, y + 1) for y in range(side) for x in range(side)]
    return (np.array(corners) / side).astype(np.float32)


def patch_shares(boxes: np.ndarray, side: int) -> np.ndarray:
    """[boxes, side * side]: how much of each patch lies in each box. It is never quite 0."""
    starts, ends = (boxes * side).reshape(-1, 2, 2, 1).transpose(1, 0, 2, 3)  # [N, x or y, 1]
    cells = np.arange(side)
    inside = (np.minimum(ends, cells + 1) - np.maximum(starts, cells)).clip(0)
    return (inside[:, 1, :, None] * inside[:, 0, None, :]).reshape(len(boxes), -1).clip(1e-12)
