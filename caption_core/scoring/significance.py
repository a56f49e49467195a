"""How much a score, or a difference, owes to the choice of images."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from caption_core.scoring.metric import Metric

RESAMPLES = 10_000
CONFIDENCE = 0.95
_WEIGHTS_AT_ONCE = 2**20  # bounds the memory, whatever the number of images
_DRAWS_A_PRODUCT = 8  # a product of few rows is slow, and more so the more images there are


def bootstrap(metrics: Sequence[Metric], resamples: int = RESAMPLES, seed: int = 0) -> np.ndarray:
    """[metrics, resamples]: scores of images drawn with replacement, the same for every metric."""
    random, images = np.random.default_rng(seed), len(metrics[0].statistics)

    def times_drawn(rows: int) -> np.ndarray:
        drawn = random.integers(images, size=(rows, images)) + images * np.arange(rows)[:, None]
        return np.bincount(drawn.ravel(), minlength=rows * images).reshape(rows, images)

    sums = _weighted_sums([metric.statistics for metric in metrics], times_drawn, resamples)
    return np.stack([metric.formula(s) for metric, s in zip(metrics, sums, strict=True)])


def interval(draws: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def paired_p_values(
    pairs: Sequence[tuple[Metric, Metric]], resamples: int = RESAMPLES, seed: int = 0
) -> list[float]:
    """Two-sided approximate randomisation (Riezler and Maxwell, 2005).

    If two systems are alike, swapping their captions of any image changes nothing. So p is the
    share of random swaps, the observed one among them, that part the scores as far as they are.
    """
    random, images = np.random.default_rng(seed), len(pairs[0][0].statistics)
    swaps = _weighted_sums(
        [second.statistics - first.statistics for first, second in pairs],
        lambda rows: random.integers(2, size=(rows, images), dtype=bool),
        resamples,
    )
    p_values = []
    for (first, second), moved in zip(pairs, swaps, strict=True):
        gaps = first.formula(first.statistics.sum(axis=0) + moved)
        gaps -= second.formula(second.statistics.sum(axis=0) - moved)
        as_far = np.abs(gaps) >= abs(first.score - second.score) - 1e-12  # a tie, less rounding
        p_values.append(float(1 + as_far.sum()) / (1 + resamples))
    return p_values


def _weighted_sums(
    tables: Sequence[np.ndarray], draw_weights: Callable[[int], np.ndarray], resamples: int
) -> list[np.ndarray]:
    """Each [images, K] table as [resamples, K], under one draw of [rows, images] weights."""
    columns = np.concatenate(tables, axis=1, dtype=float).T
    # The four BLEUs have the same statistics, which are summed once.
    place_of: dict[bytes, int] = {}
    places = [place_of.setdefault(column.tobytes(), len(place_of)) for column in columns]
    distinct = np.stack([np.frombuffer(column) for column in place_of], axis=1)

    rows = max(1, _WEIGHTS_AT_ONCE // len(distinct))
    draws = (draw_weights(min(rows, resamples - n)) for n in range(0, resamples, rows))
    parts = []
    while weights := list(itertools.islice(draws, _DRAWS_A_PRODUCT)):
        parts.append(np.concatenate(weights, dtype=float) @ distinct)
    ends = np.cumsum([table.shape[1] for table in tables])
    return np.split(np.concatenate(parts)[:, places], ends[:-1], axis=1)
