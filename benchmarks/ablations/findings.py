"""Scores a study's rows, and compares them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.ablations.estimates import Estimate, Estimator
from benchmarks.ablations.studies import Study
from caption_core.scoring.measuring import KEYS, measure
from caption_core.scoring.references import References
from caption_core.scoring.significance import bootstrap


class Finding(NamedTuple):
    """Of one row. Differences are in CIDEr; one is None where there is no row to take it from."""

    scores: dict[str, Estimate]
    by_seed: dict[str, list[float]]
    against_first: Estimate | None
    against_previous: Estimate | None


class Findings(NamedTuple):
    keys: list[str]  # the metrics that were due
    rows: dict[str, Finding]  # by label, of the rows that ran
    missing: dict[str, str]  # the causes, by metric


def find(
    study: Study,
    captions: Mapping[str, Sequence[Sequence[str]]],
    references: References,
    official: bool,
) -> Findings:
    """`captions` has, by a row's label, each seed's captions of the references' images."""
    systems, missing = measure([c for row in captions.values() for c in row], references, official)
    keys, order = list(systems[0]), references.canonical_order
    metrics = [system[key].reordered(order) for system in systems for key in keys]
    shape = (len(captions), -1, len(keys))  # rows, seeds, metrics
    scores = np.reshape([metric.score for metric in metrics], shape)
    draws = bootstrap(metrics).reshape(*scores.shape, -1)
    estimators = {key: Estimator(scores[:, :, n], draws[:, :, n]) for n, key in enumerate(keys)}
    row_of = {label: row for row, label in enumerate(captions)}

    def against(label: str, other: str) -> Estimate | None:
        if other == label or other not in row_of:
            return None
        return estimators["CIDEr"].difference(row_of[label], row_of[other])

    labels = [row.label for row in study.rows]
    rows = {
        label: Finding(
            {key: estimator.score(row_of[label]) for key, estimator in estimators.items()},
            dict(zip(keys, scores[row_of[label]].T.tolist(), strict=True)),
            against(label, labels[0]),
            against(label, previous) if study.is_cumulative else None,
        )
        for previous, label in zip([labels[0], *labels], labels, strict=False)
        if label in row_of
    }
    return Findings([key for key in KEYS if key in keys or key in missing], rows, missing)
