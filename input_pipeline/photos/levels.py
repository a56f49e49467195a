"""Brings values of more than 8 bits into the 0 to 255 that the pretrained models read."""

import math
from collections.abc import Callable

import numpy as np

Notify = Callable[[str], None]  # takes what was done to a photo, in words that many photos share

_WHITES = {1: "", 255: "8-bit", 1023: "10-bit", 4095: "12-bit", 16383: "14-bit", 65535: "16-bit"}
_OUTLIERS = 0.1  # per cent at either end, such as hot pixels
_SAMPLED_SIDE = 1024


def eight_bit(values: np.ndarray, notify: Notify, no_data: float | None = None) -> np.ndarray:
    """Few files say what white is, so it is the first usual depth that holds the values.

    All bands get one scale, which keeps their colours. `no_data` and NaN become black.
    """
    if values.dtype == np.uint8:
        return values
    rows, columns = (math.ceil(length / _SAMPLED_SIDE) for length in values.shape[:2])
    sample = values[::rows, ::columns]
    sample = sample[_is_data(sample, no_data)].astype(np.float64)
    sample = sample[sample != 65535]  # which often marks missing data, whatever the depth
    low, high = np.percentile(sample, [_OUTLIERS, 100 - _OUTLIERS]) if sample.size else (0, 0)
    black, white = 0.0, float(next((white for white in _WHITES if white >= high), math.inf))
    if low < 0 or 0 < high < white / 4.02:  # the usual depths are 4 times apart
        black, white = min(low, 0.0), high if high > low else max(high, 0.0)
        notify("values of no usual range, stretched from black to white")
    elif white > 1 and not (white == 65535 and values.dtype.itemsize == 2):
        bits = 8 * values.dtype.itemsize
        notify(f"{_WHITES[int(white)]} values in a {bits}-bit file, with {white:,.0f} as white")
    shown = np.where(_is_data(values, no_data), values, np.float32(black)).astype(np.float32)
    shown -= black
    shown *= 255 / (white - black)
    return shown.clip(0, 255, out=shown).round(out=shown).astype(np.uint8)


def eight_bit_of_version_1(values: np.ndarray, is_16_bit: bool) -> np.ndarray:
    """For runs whose features were made when a 16-bit file's white was always 65,535."""
    values = np.nan_to_num(values.astype(np.float32))
    usual = (65535,) if is_16_bit else (1, 255, 65535, values.max())
    white = next(white for white in usual if white >= values.max())
    return (values.clip(0) * (255 / white)).round().astype(np.uint8)


def _is_data(values: np.ndarray, no_data: float | None) -> np.ndarray:
    return np.isfinite(values) if no_data is None else np.isfinite(values) & (values != no_data)
