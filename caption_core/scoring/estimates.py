"""Intervals and the paired test: how much a score owes to the choice of images and of seeds."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from caption_core.scoring.metric import Metric

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    margin: float  # half of the interval
    p_value: float  # against a true value of 0

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - self.margin, self.value + self.margin


class Estimator:
    """Scores and differences of one metric. Seeds and images are crossed random effects:

        variance = the jackknife's, over images + Σ over the rows of (seed variance / its seeds)

    The seed variance is pooled over the rows, so a row with one seed borrows it from the others.
    Intervals are Student's, with Satterthwaite's degrees of freedom. For a mean over images, and
    one seed a row, a difference gets the paired t-test.

    Args:
      rows: By label, the metric of each seed, all on the same images.
      untrained: The labels of rows that owe nothing to a seed.
    """

    def __init__(
        self, rows: Mapping[str, Sequence[Metric]], untrained: Collection[str] = ()
    ) -> None:
        self.by_seed = {label: np.array([m.score for m in row]) for label, row in rows.items()}
        self._sways = {label: np.stack(list(map(_sway, row))) for label, row in rows.items()}
        self._shares = {label: (label not in untrained) / len(row) for label, row in rows.items()}
        self._freedom = max(1, sum(len(row) - 1 for row in rows.values()))

        def pooled_variance(groups: Mapping[str, np.ndarray]) -> float:
            return sum(len(g) * g.var(axis=0).mean() for g in groups.values()) / self._freedom

        # Seeds also differ by luck on single images, which the jackknife has already counted.
        self._luck = pooled_variance(self._sways)
        self._spread = max(pooled_variance(self.by_seed), self._luck)

    def score(self, label: str) -> Estimate:
        return self._estimate({label: 1})

    def difference(self, label: str, other: str) -> Estimate:
        """The first row's score less the other's, paired by image."""
        return self._estimate({label: 1, other: -1})

    def _estimate(self, signs: Mapping[str, int]) -> Estimate:
        value = float(sum(sign * self.by_seed[label].mean() for label, sign in signs.items()))
        sway = np.sum([sign * self._sways[label].mean(axis=0) for label, sign in signs.items()], 0)
        if len(sway) == 1:  # one image says nothing of any other
            return Estimate(value, math.inf, 1.0)
        share = sum(self._shares[label] for label in signs)
        of_images, of_seeds = sway.var() - share * self._luck, share * self._spread
        if (variance := of_images + of_seeds) < 1e-24:  # as when two rows wrote the same captions
            return Estimate(value, 0.0, float(abs(value) < 1e-12))
        doubt = of_images**2 / (len(sway) - 1) + of_seeds**2 / self._freedom
        freedom, error = max(1, variance**2 / doubt), math.sqrt(variance)
        margin = special.stdtrit(freedom, (1 + CONFIDENCE) / 2) * error
        p_value = 2 * special.stdtr(freedom, -abs(value) / error)
        return Estimate(value, float(margin), float(p_value))


def _sway(metric: Metric) -> np.ndarray:
    """How leaving each image out moves the score, scaled to have the jackknife's variance."""
    statistics = metric.statistics
    if len(statistics) == 1:
        return np.zeros(1)
    without = metric.formula(statistics.sum(axis=0) - statistics)
    return (without - without.mean()) * math.sqrt(len(statistics) - 1)
