"""All that a report shows."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caption_core.introspection.findings import Findings
from input_pipeline import Example, Schema


class ShownImage(NamedTuple):
    name: str
    references: Sequence[str]
    photo: Path | None
    aspect: float  # width over height, for drawing without the photo


class ShownRun(NamedTuple):
    """One run. Its examples, scores and findings are in the order of the report's images."""

    name: str
    family: str
    settings: str  # the weights and the search, in words
    schema: Schema
    examples: Sequence[Example]
    scores: Sequence[float | None]  # CIDEr; None for an image without references
    findings: Findings

    @property
    def mean_score(self) -> float | None:
        scores = [score for score in self.scores if score is not None]
        return float(np.mean(scores)) if scores else None


class Contents(NamedTuple):
    split: str
    split_size: int
    synthetic: bool
    images: Sequence[ShownImage]
    runs: Sequence[ShownRun]
