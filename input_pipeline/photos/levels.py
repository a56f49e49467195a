"""Brings values of more than 8 bits into the 0 to 255 that the pretrained models read."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

Notify: TypeAlias = Callable[[str], None]  # hears what was done, in words that photos share
Range: TypeAlias = tuple[float, float]
# From a photo's values, and the one that marks missing data, to its black and its white.
Levels: TypeAlias = Callable[[np.ndarray, float | None], Range]

_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_OUTLIERS = 0.1  # per cent at either end, such as hot pixels
_SAMPLED_SIDE = 1024


def spread(values: np.ndarray, no_data: float | None) -> Range:
    """The lowest and the highest value, outliers aside."""
    rows, columns = (math.ceil(length / _SAMPLED_SIDE) for length in values.shape[:2])
    sample = values[::rows, ::columns]
    sample = sample[_is_data(sample, no_data)].astype(np.float64)
    sample = sample[sample != 65535]  # which often marks missing data, whatever the depth
    low, high = np.percentile(sample, [_OUTLIERS, 100 - _OUTLIERS]) if sample.size else (0, 0)
    return float(low), float(high)


def black_and_white(low: float, high: float) -> Range:
    """Few files say what white is, so it is the first usual depth that holds the values."""
    white = float(next((white for white in _WHITES if white >= high), math.inf))
    if low < 0 or 0 < high < white / 4.02:  # the usual depths are 4 times apart
        return min(low, 0.0), high if high > low else max(high, 0.0)
    return 0.0, white


def own_levels(values: np.ndarray, no_data: float | None) -> Range:
    return black_and_white(*spread(values, no_data))


def eight_bit(values: np.ndarray, levels: Levels, no_data: float | None = None) -> np.ndarray:
    """All bands get one scale, which keeps their colours. `no_data` and NaN become black."""
    if values.dtype == np.uint8:
        return values
    black, white = levels(values, no_data)
    shown = np.where(_is_data(values, no_data), values, np.float32(black)).astype(np.float32)
    shown -= black
    shown *= 255 / (white - black)
    return shown.clip(0, 255, out=shown).round(out=shown).astype(np.uint8)


def _is_data(values: np.ndarray, no_data: float | None) -> np.ndarray:
    return np.isfinite(values) if no_data is None else np.isfinite(values) & (values != no_data)
