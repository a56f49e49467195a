"""Means over seeds, with intervals that cover the choice of images and of seeds alike."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from caption_core.scoring.significance import CONFIDENCE


class Estimate(NamedTuple):
    value: float
    margin: float  # half of the interval
    p_value: float  # against a true value of 0


class Observed(NamedTuple):
    """One metric of one row."""

    scores: np.ndarray  # [seeds]
    draws: np.ndarray  # [seeds, resamples], of one bootstrap over images that all rows share
    has_seeds: bool = True  # a yardstick is not trained, and owes nothing to a seed


class Estimator:
    """Scores and differences of one metric. Seeds and images are crossed random effects:

        variance = the variance of the draws + Σ over the rows of (seed variance / its seeds)

    The seed variance is pooled over the rows, so a row with one seed borrows it from the others.
    As seeds are few, intervals are Student's, with Satterthwaite's degrees of freedom.
    """

    def __init__(self, rows: Mapping[str, Observed]) -> None:
        self._rows = rows
        self._freedom = sum(len(row.scores) - 1 for row in rows.values())

        def pooled_variance(groups: list[np.ndarray]) -> float:
            return sum(len(g) * g.var(axis=0).mean() for g in groups) / max(1, self._freedom)

        # Seeds also differ by luck on single images, which the bootstrap has already counted.
        luck = pooled_variance([r.draws - r.draws.mean(1, keepdims=True) for r in rows.values()])
        self._spread = max(pooled_variance([row.scores for row in rows.values()]), luck)
        self._seed_variance = self._spread - luck

    def score(self, label: str) -> Estimate:
        row = self._rows[label]
        return self._estimate(row.scores.mean(), row.draws.mean(axis=0), row)

    def difference(self, label: str, other_label: str) -> Estimate:
        """The first row's score less the other's, paired by image."""
        row, other = self._rows[label], self._rows[other_label]
        draws = row.draws.mean(axis=0) - other.draws.mean(axis=0)
        return self._estimate(row.scores.mean() - other.scores.mean(), draws, row, other)

    def _estimate(self, value: float, draws: np.ndarray, *rows: Observed) -> Estimate:
        share = sum(row.has_seeds / len(row.scores) for row in rows)
        variance = draws.var() + share * self._seed_variance
        if variance < 1e-24:  # as when two rows wrote the same captions
            return Estimate(float(value), 0.0, float(abs(value) < 1e-12))
        from_seeds = share * self._spread
        freedom = max(1, self._freedom * (variance / from_seeds) ** 2) if from_seeds else math.inf
        error = math.sqrt(variance)
        margin = stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * error
        p_value = 2 * stats.t.sf(abs(value) / error, freedom)
        return Estimate(float(value), float(margin), float(p_value))
