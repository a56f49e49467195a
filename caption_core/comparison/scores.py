"""Rows of scores on one set of references, with their intervals and paired differences."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from caption_core.comparison.estimates import Estimate, Estimator, Observed
from caption_core.scoring.coco import heading, points
from caption_core.scoring.references import References
from caption_core.scoring.significance import bootstrap
from caption_core.scoring.yardsticks import Metrics

_LEFT_OUT = ("Bleu_2", "Bleu_3")  # of tables, for width; the JSON has them


class Scores:
    """
    Args:
      rows: By label, the metrics of each seed.
      references: What they were all scored against.
      yardsticks: By label, the metrics of rows that were not trained.

    Attributes:
      labels: Of the rows, and then of the yardsticks.
      estimators: By metric.
    """

    def __init__(
        self,
        rows: Mapping[str, Sequence[Metrics]],
        references: References,
        yardsticks: Mapping[str, Metrics],
    ) -> None:
        everyone = {**rows, **{label: [metrics] for label, metrics in yardsticks.items()}}
        self.labels, order = list(everyone), references.canonical_order
        systems = [metrics for seeds in everyone.values() for metrics in seeds]
        keys = [key for key in systems[0] if all(key in metrics for metrics in systems)]
        flat = [metrics[key].reordered(order) for key in keys for metrics in systems]
        scores = np.reshape([metric.score for metric in flat], (len(keys), len(systems)))
        draws = bootstrap(flat).reshape(*scores.shape, -1)
        ends = itertools.accumulate(map(len, everyone.values()), initial=0)
        spans = dict(zip(everyone, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))
        self._observed = {
            key: {
                label: Observed(scores[n, span], draws[n, span], has_seeds=label in rows)
                for label, span in spans.items()
            }
            for n, key in enumerate(keys)
        }
        self.estimators = {key: Estimator(observed) for key, observed in self._observed.items()}

    def gap(self, label: str, other: str) -> Estimate | None:
        """The difference in CIDEr, if these are two rows that have scores."""
        if label == other or label not in self.labels or other not in self.labels:
            return None
        return self.estimators["CIDEr"].difference(label, other)

    def document(self) -> dict[str, Any]:
        """Every row, and every pair of rows, in every metric."""
        estimators = self.estimators.items()
        rows = [
            {
                "label": label,
                "scores": {key: of.score(label)._asdict() for key, of in estimators},
                "by_seed": {key: of[label].scores.tolist() for key, of in self._observed.items()},
            }
            for label in self.labels
        ]
        differences = [
            {"row": label, "less": other}
            | {key: of.difference(label, other)._asdict() for key, of in estimators}
            for other, label in itertools.combinations(self.labels, 2)
        ]
        return {"rows": rows, "differences": differences}

    def lines(
        self, labels: Sequence[str], rivals: Mapping[str, Sequence[str]], corner: str = ""
    ) -> list[list[str]]:
        """The lines of a table.

        Args:
          labels: Its rows. One that has no scores is shown as missing.
          rivals: By a column's heading, the row that each row's CIDEr is compared with.
          corner: The heading of the labels.
        """
        keys = [key for key in self.estimators if key not in _LEFT_OUT]
        lines = [[corner, *map(heading, keys), *(h for name in rivals for h in (name, "p"))]]
        for n, label in enumerate(labels):
            scores = [
                self.estimators[k].score(label) if label in self.labels else None for k in keys
            ]
            line = [label, *map(_with_margin, scores)]
            for gap in (self.gap(label, others[n]) for others in rivals.values()):
                line += [_with_margin(gap, "+"), _p_value(gap.p_value)] if gap else ["", ""]
            lines.append(line)
        return lines


def _with_margin(found: Estimate | None, sign: str = "") -> str:
    return f"{points(found.value, sign)} ± {points(found.margin)}" if found else points(None)


def _p_value(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.001 else "<0.001"
