"""Multinomial logistic regression on named features, small enough to keep as JSON."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

_PENALTY = 0.3  # on half the weights' squared norm, against the summed loss
_ITERATIONS = 100
_LEAST_WEIGHT = 0.1


@dataclasses.dataclass(frozen=True)
class Logistic:
    """
    Attributes:
      labels: What it chooses among, the commonest first.
      weights: For each feature, what it adds to the logits of the labels that it was seen with.
    """

    labels: Sequence[str]
    weights: dict[str, dict[str, float]]

    @classmethod
    def fit(cls, cases: Sequence[tuple[Sequence[str], str]], most_labels: int) -> "Logistic":
        """Each case is some features and their label. Those with rarer labels are left out."""
        from scipy import optimize, sparse  # slow to import, and captioning needs neither

        labels = [x for x, _ in collections.Counter(y for _, y in cases).most_common(most_labels)]
        if len(labels) < 2:
            return cls(labels, {})
        cases = [case for case in cases if case[1] in labels]
        number: dict[str, int] = {}
        columns = [number.setdefault(name, len(number)) for names, _ in cases for name in names]
        starts = np.cumsum([0, *(len(names) for names, _ in cases)])
        inputs = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts))
        targets = np.eye(len(labels), dtype=np.float32)[[labels.index(y) for _, y in cases]]
        counts = inputs.T @ targets
        seen = counts.nonzero()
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
        return cls(labels, dict(weights))

    def predict(self, features: Sequence[str]) -> list[tuple[str, float]]:
        """Each label with its log-probability, the likeliest first."""
        logits = dict.fromkeys(self.labels, 0.0)
        for name in features:
            for label, weight in self.weights.get(name, {}).items():
                logits[label] += weight
        total = float(np.logaddexp.reduce(list(logits.values())))
        return sorted(((x, logit - total) for x, logit in logits.items()), key=lambda x: -x[1])
