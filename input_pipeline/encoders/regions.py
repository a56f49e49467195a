"""A photo as the models see it: squeezed, with boxes from 0 to 1 that cover its patches."""

import numpy as np
from PIL import Image


def squeeze(photo: Image.Image, size: tuple[int, int]) -> Image.Image:
    """By one filter, whatever the model's own: stored features were made with this one."""
    return photo.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def grid_boxes(side: int) -> np.ndarray:
    """[side * side, 4], in reading order. A side of 1 gives the whole photo."""
    corners = [(x, y, x + 1, y + 1) for y in range(side) for x in range(side)]
    return (np.array(corners) / side).astype(np.float32)


def patch_shares(boxes: np.ndarray, side: int) -> np.ndarray:
    """[..., boxes, side * side]: how much of each patch lies in each box. It is never quite 0."""
    starts, ends = (boxes * side).reshape(-1, 2, 2, 1).transpose(1, 0, 2, 3)  # [N, x or y, 1]
    cells = np.arange(side)
    inside = (np.minimum(ends, cells + 1) - np.maximum(starts, cells)).clip(0)
    shares = inside[:, 1, :, None] * inside[:, 0, None, :]
    return shares.reshape(*boxes.shape[:-1], -1).clip(1e-12).astype(np.float32)
