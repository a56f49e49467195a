"""A metric in the form that the jackknife needs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class Metric(NamedTuple):
    """The score of any set of images is `formula` of the sum of their `statistics`.

    BLEU and METEOR pool counts over images, so they are not means of per-image scores.
    """

    statistics: np.ndarray  # [images, K]
    formula: Callable[[np.ndarray], np.ndarray]  # [..., K] to [...]

    @property
    def score(self) -> float:
        return float(self.formula(self.statistics.sum(axis=0)))

    @property
    def per_image(self) -> np.ndarray:
        return self.formula(self.statistics)


Metrics = dict[str, Metric]  # by pycocoevalcap's keys


def mean_of(scores: Sequence[float] | np.ndarray) -> Metric:
    statistics = np.stack([scores, np.ones(len(scores))], axis=1)
    return Metric(statistics, lambda sums: sums[..., 0] / sums[..., 1])
