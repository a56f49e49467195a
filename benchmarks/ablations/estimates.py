"""Means over seeds, with intervals that cover the choice of images and of seeds alike."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from caption_core.scoring.significance import CONFIDENCE


class Estimate(NamedTuple):
    value: float
    margin: float  # half of the interval
    p_value: float  # against a true value of 0


class Estimator:
    """One metric of a study, from `scores` [rows, seeds] and `draws` [rows, seeds, resamples].

    Seeds and images are crossed random effects. The draws, of one bootstrap over images, give the
    images' part of a variance. The scores' spread, pooled over the rows, gives the seeds' part. As
    seeds are few, intervals are Student's, with Satterthwaite's degrees of freedom.
    """

    def __init__(self, scores: np.ndarray, draws: np.ndarray) -> None:
        self._means, self._draws = scores.mean(axis=1), draws.mean(axis=1)
        rows, seeds = scores.shape
        self._of_seeds, self._doubt = 0.0, 0.0
        if seeds > 1:
            # Seeds also differ by luck on single images, which the bootstrap has counted.
            luck = (draws - draws.mean(axis=2, keepdims=True)).var(axis=1, ddof=1).mean()
            spread = max(scores.var(axis=1, ddof=1).mean(), luck)
            self._of_seeds = (spread - luck) / seeds
            self._doubt = spread / seeds / math.sqrt(rows * (seeds - 1))

    def score(self, row: int) -> Estimate:
        return self._estimate(self._means[row], self._draws[row], rows=1)

    def difference(self, row: int, other: int) -> Estimate:
        value = self._means[row] - self._means[other]
        return self._estimate(value, self._draws[row] - self._draws[other], rows=2)

    def _estimate(self, value: float, draws: np.ndarray, rows: int) -> Estimate:
        variance = draws.var() + rows * self._of_seeds
        if variance < 1e-24:  # as when two rows wrote the same captions
            return Estimate(float(value), 0.0, float(abs(value) < 1e-12))
        freedom = max(1, (variance / (rows * self._doubt)) ** 2) if self._doubt else math.inf
        error = math.sqrt(variance)
        margin = stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * error
        p_value = 2 * stats.t.sf(abs(value) / error, freedom)
        return Estimate(float(value), float(margin), float(p_value))
