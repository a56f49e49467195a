"""From runs to their scores side by side, as tables and as JSON."""

import itertools
from typing import Any

import numpy as np

from caption_core.comparison.datasets import datasets_of, held_out
from caption_core.comparison.rows import Rows, differing_settings
from caption_core.comparison.runs import ComparisonRequest, outcomes_of
from caption_core.evaluation import training_data
from caption_core.scoring.coco import heading, points
from caption_core.scoring.diversity import SAMPLES
from caption_core.scoring.estimates import CONFIDENCE
from caption_core.scoring.java import java_version
from caption_core.scoring.measuring import measure
from caption_core.scoring.scores import ANNOTATOR, NEAREST
from caption_core.scoring.signature import signature
from caption_core.scoring.tables import ScoreTable
from caption_core.scoring.yardsticks import NO_ANNOTATOR, measure_yardsticks

_ONE_FEWER = (
    "Each reference in turn stands for the annotator, and every row is scored against the "
    "others. With one reference fewer, these scores do not compare with those above."
)


class Comparison:
    """Making one captions with the runs that need it, and scores them all.

    Attributes:
      rows: By label, the runs that are pooled.
      scores: Of the rows, and of the nearest training image if yardsticks were requested.
      is_validation: Whether these are the images that a run's weights were chosen on.
      beside_annotator: Of the rows and one annotator, with one reference fewer; or None.
    """

    def __init__(self, rows: Rows, request: ComparisonRequest) -> None:
        self.rows, self._request = rows, request
        runs = list(itertools.chain(*rows.values()))
        datasets = datasets_of(runs, request)
        self._dataset = datasets[0]
        self._references, self._overlaps = held_out(runs, datasets, request.split)
        references = self._references
        pairs = zip(runs, datasets, strict=True)
        is_own = any(run.fingerprint == dataset.fingerprint for run, dataset in pairs)
        self.is_validation = is_own and request.split == "val"
        if request.official:
            java_version()
        self._training = training_data(runs[0].folder, datasets[0]) if request.yardsticks else None

        self._outcomes = dict(zip(runs, outcomes_of(runs, datasets, request), strict=True))
        captions = {
            label: [references.in_order(self._outcomes[run].captions) for run in seeds]
            for label, seeds in rows.items()
        }
        self.scores, self.beside_annotator = measure(captions, references, request.official), None
        if self._training is not None:
            nearest, self.beside_annotator, _ = measure_yardsticks(
                captions, references, self._dataset, self._training, request.official
            )
            self.scores.rows[NEAREST] = [nearest]

    @property
    def signature(self) -> str:
        decodings = "/".join(sorted({outcome.decoding for outcome in self._outcomes.values()}))
        return signature(self._references, self._request.official, decodings)

    @property
    def images(self) -> str:
        synthetic = "synthetic " * self._dataset.synthetic
        return f"{len(self._references.images):,} {synthetic}{self._request.split} images"

    def document(self) -> dict[str, Any]:
        """Every figure, on pycocoevalcap's scale."""
        differing = differing_settings(self.rows)
        document = self.scores.document()
        for row in document["rows"][: len(self.rows)]:
            row["settings"] = differing[row["label"]]
            row["runs"] = [
                {"path": str(run.folder), "family": run.family, "seed": run.seed}
                | {"weights": outcome.weights, "decoding": outcome.decoding}
                | ({"diversity": outcome.diversity._asdict()} if outcome.diversity else {})
                for run in self.rows[row["label"]]
                for outcome in [self._outcomes[run]]
            ]
        if self.beside_annotator:
            document["one_reference_fewer"] = self.beside_annotator.document()
        if self._overlaps:
            document["held_out"] = [found.document() for found in self._overlaps]
        facts = {"missing": self.scores.missing, "synthetic": self._dataset.synthetic}
        return document | facts | {"signature": self.signature}

    def tables(self) -> list[ScoreTable]:
        tables = [self._runs_table(), self._scores_table()]
        if fewer := self.beside_annotator:
            lines = fewer.lines(list(fewer.rows), {"Δ annotator": [ANNOTATOR] * len(fewer.rows)})
            tables.append(ScoreTable("Beside one annotator", lines, [_ONE_FEWER]))
        return [*tables, self._diversity_table()] if self._request.diversity else tables

    def method_notes(self) -> list[str]:
        """What a reader of the scores must know: their images, their intervals and their gaps."""
        seeds = [len(runs) for runs in self.rows.values()]
        intervals = (
            f"Means over seeds, with {CONFIDENCE:.0%} intervals over images and seeds."
            if max(seeds) > 1
            else f"One seed a row, so the {CONFIDENCE:.0%} intervals cover the choice of images "
            "and not the luck of training."
        )
        if min(seeds) == 1 < max(seeds):
            intervals += " A row with one seed is taken to vary by seed as the others do."
        if self.is_validation:
            intervals += " The weights were chosen on this same split."
        name = self._dataset.path.resolve().name
        return [
            f"Scores times 100, on {self.images} of {name}. {intervals}",
            *dict.fromkeys(note for found in self._overlaps for note in found.notes),
            *(f"Missing ({heading(key)}): {cause}." for key, cause in self.scores.missing.items()),
        ]

    def _runs_table(self) -> ScoreTable:
        differing = differing_settings(self.rows)
        keys = sorted(set().union(*differing.values()), key=lambda key: (key != "family", key))
        lines = [["", "seeds", "weights", *keys]]
        for label, seeds in self.rows.items():
            weights = ", ".join(dict.fromkeys(self._outcomes[run].weights for run in seeds))
            cells = [str(differing[label].get(key, "n/a")) or '""' for key in keys]
            lines.append([label, ", ".join(str(run.seed) for run in seeds), weights, *cells])
        if len(lines) < len(lines[0]):  # whichever way round is narrower
            lines = [list(column) for column in zip(*lines, strict=True)]
        return ScoreTable("The runs, and the settings that differ", lines)

    def _scores_table(self) -> ScoreTable:
        labels, notes, rivals = list(self.scores.rows), self.method_notes(), {}
        if len(labels) > 1:
            rivals = {"Δ first": [labels[0]] * len(labels)}
            notes.append("Δ is the paired difference in CIDEr from the first row.")
        if self._training is not None:
            notes.append(
                f"{NEAREST}: the captions of the training image of "
                f"{self._training.path.resolve().name} with the closest mean feature."
            )
            if not self.beside_annotator:
                notes.append(NO_ANNOTATOR)
        notes.append(f"Signature: {self.signature}")
        return ScoreTable("Scores", self.scores.lines(labels, rivals), notes)

    def _diversity_table(self) -> ScoreTable:
        lines = [["", "Words used", "Not seen in training", "Self-BLEU-4"]]
        for label, seeds in self.rows.items():
            figures: list[Any] = [self._outcomes[run].diversity for run in seeds]
            words, novel, self_bleu = np.mean(figures, axis=0)
            lines.append([label, f"{words:,.0f}", f"{novel:.1%}", points(self_bleu)])
        note = f"Means over seeds. Self-BLEU, among {SAMPLES} samples an image, falls as they vary."
        return ScoreTable("Diversity", lines, [note])
