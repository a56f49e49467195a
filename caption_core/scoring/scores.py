"""Rows of scores on one set of references, with their intervals and paired differences."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from caption_core.scoring.coco import heading, points
from caption_core.scoring.estimates import Estimate, Estimator
from caption_core.scoring.metric import Metrics

NEAREST, ANNOTATOR = "Nearest training image", "One annotator"  # rows that were not trained
_LEFT_OUT = ("Bleu_2", "Bleu_3")  # of tables, for width; the JSON has them


@dataclasses.dataclass
class Scores:
    rows: dict[str, list[Metrics]]  # by label, the metrics of each seed
    missing: dict[str, str]  # why, for each metric that was due and could not be had

    @functools.cached_property
    def estimators(self) -> dict[str, Estimator]:
        """By metric, for those that every row has."""
        systems, untrained = list(itertools.chain(*self.rows.values())), (NEAREST, ANNOTATOR)
        return {
            key: Estimator({n: [m[key] for m in row] for n, row in self.rows.items()}, untrained)
            for key in systems[0]
            if all(key in metrics for metrics in systems)
        }

    def of(self, label: str) -> dict[str, Estimate]:
        """A row's scores, by metric."""
        return {key: estimator.score(label) for key, estimator in self.estimators.items()}

    def gaps(self, label: str, other: str) -> dict[str, Estimate]:
        """The differences by metric, if these are two rows that have scores."""
        if len({label, other} & self.rows.keys()) < 2:
            return {}
        return {key: each.difference(label, other) for key, each in self.estimators.items()}

    def document(self) -> dict[str, Any]:
        """Every row, and every pair of rows, in every metric."""
        rows = [
            {
                "label": label,
                "scores": {key: score._asdict() for key, score in self.of(label).items()},
                "by_seed": {key: e.by_seed[label].tolist() for key, e in self.estimators.items()},
            }
            for label in self.rows
        ]
        differences = [
            {"row": label, "less": other}
            | {key: gap._asdict() for key, gap in self.gaps(label, other).items()}
            for other, label in itertools.combinations(self.rows, 2)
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
            scores = self.of(label) if label in self.rows else {}
            line = [label, *(_with_margin(scores.get(key)) for key in keys)]
            for gap in (self.gaps(label, others[n]).get("CIDEr") for others in rivals.values()):
                line += [_with_margin(gap, "+"), p_value_text(gap.p_value)] if gap else ["", ""]
            lines.append(line)
        return lines


def p_value_text(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= 0.001 else "<0.001"


def _with_margin(found: Estimate | None, sign: str = "") -> str:
    return f"{points(found.value, sign)} ± {points(found.margin)}" if found else points(None)
