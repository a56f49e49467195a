"""Multinomial logistic regression on named features, small enough to keep as JSON."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_PENALTY = 0.3  # on half the weights' squared norm, against the summed loss
_ITERATIONS = 100
_LEAST_WEIGHT = 0.1


class Case(NamedTuple):
    features: Sequence[str]
    label: str
    source: int  # such as the photo whose caption it is from


@dataclasses.dataclass(frozen=True)
class Logistic:
    """
    Attributes:
      labels: What it chooses among, the commonest first.
      weights: For each feature, what it adds to the logits of the labels that two or more
        sources have it with. They are sorted, so they tell nothing of any one source.
    """

    labels: Sequence[str]
    weights: dict[str, dict[str, float]]

    @classmethod
    def fit(cls, cases: Sequence[Case], most_labels: int) -> "Logistic":
        """Cases with rarer labels are left out."""
        from scipy import optimize, sparse  # slow to import, and captioning needs neither

        commonest = collections.Counter(case.label for case in cases).most_common(most_labels)
        labels = [label for label, _ in commonest]
        if len(labels) < 2:
            return cls(labels, {})
        cases = [case for case in cases if case.label in labels]
        number: dict[str, int] = {}
        columns = [number.setdefault(name, len(number)) for c in cases for name in c.features]
        starts = np.cumsum([0, *(len(case.features) for case in cases)])
        inputs = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts))
        answers = np.array([labels.index(case.label) for case in cases])
        targets = np.eye(len(labels), dtype=np.float32)[answers]
        counts = inputs.T @ targets
        lengths = np.diff(starts)
        cells = np.array(columns), answers.repeat(lengths)
        sources = np.repeat([case.source for case in cases], lengths)
        one_source = np.zeros(counts.shape, sources.dtype)
        one_source[cells] = sources
        is_shared = np.zeros(counts.shape, bool)
        np.logical_or.at(is_shared, cells, sources != one_source[cells])
        if not is_shared.any():
            return cls(labels, {})
        seen = is_shared.nonzero()
        # Common features take smaller steps, or the search would need many times as many.
        scale = 1 / np.sqrt(1 + 0.1 * counts[seen])

        def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            kernel, values = np.zeros_like(counts), scaled * scale
            kernel[seen] = values
            logits = inputs @ kernel
            logits -= logits.max(axis=1, keepdims=True)
            odds = np.exp(logits)
            totals = odds.sum(axis=1, keepdims=True)
            loss = np.log(totals).sum(dtype=float) - (logits * targets).sum(dtype=float)
            gradient = (inputs.T @ (odds / totals - targets))[seen] + _PENALTY * values
            return loss + _PENALTY / 2 * np.square(values).sum(), gradient * scale

        options = {"maxiter": _ITERATIONS, "ftol": 1e-4}
        found = optimize.minimize(
            loss_and_gradient, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options
        )
        names, weights = list(number), collections.defaultdict[str, dict[str, float]](dict)
        for row, column, value in zip(*seen, (found.x * scale).tolist(), strict=True):
            if abs(value) >= _LEAST_WEIGHT:
                weights[names[row]][labels[column]] = round(value, 2)
        return cls(labels, dict(sorted(weights.items())))

    def predict(self, features: Sequence[str]) -> list[tuple[str, float]]:
        """Each label with its log-probability, the likeliest first."""
        logits = dict.fromkeys(self.labels, 0.0)
        for name in features:
            for label, weight in self.weights.get(name, {}).items():
                logits[label] += weight
        total = float(np.logaddexp.reduce(list(logits.values())))
        return sorted(((x, logit - total) for x, logit in logits.items()), key=lambda x: -x[1])
