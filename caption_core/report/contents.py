"""All that a report shows."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from caption_core.introspection.findings import Findings
from caption_core.introspection.study import Population
from input_pipeline import Example, Schema, UserError
from input_pipeline.familiarity import Familiar

# A browser holds the whole page in memory. This is COCO's validation split.
MAX_IMAGES = 5000


def check_count(count: int, how_to_show_fewer: str) -> None:
    if count > MAX_IMAGES:
        raise UserError(
            f"{count:,} images are past a report's limit of {MAX_IMAGES:,}. "
            f"Show fewer, {how_to_show_fewer}."
        )


class ShownImage(NamedTuple):
    name: str
    references: Sequence[str]
    photo: Path | None
    aspect: float  # width over height, for drawing without the photo
    trained_on: bool = False  # although its split is meant to be held out
    facts: Mapping[str, str] = {}


class ShownRun(NamedTuple):
    """One run. Its examples, scores and findings are in the order of the report's images."""

    name: str
    family: str
    settings: str  # the weights and the search, in words
    schema: Schema
    examples: Sequence[Example]
    scores: Sequence[float | None]  # CIDEr; None for an image without references, or trained on
    findings: Findings
    familiarity: Sequence[Familiar | None] = ()  # of new photos; None if the run cannot tell

    @property
    def mean_score(self) -> float | None:
        scores = [score for score in self.scores if score is not None]
        return float(np.mean(scores)) if scores else None


class Contents(NamedTuple):
    kind: str  # what one of the images is called, such as "val image"
    total: int  # how many there are, shown or not
    images: Sequence[ShownImage]
    runs: Sequence[ShownRun] = ()
    notes: Sequence[str] = ()  # what a reader must know before trusting the figures
    unreadable: Sequence[tuple[str, str]] = ()  # each broken photo's name, and the cause
    review: str = ""  # the command with which to correct the captions of new photos


class Selection(NamedTuple):
    """The images to show, before any is captioned."""

    contents: Contents  # with no runs yet
    populations: Sequence[Population]  # one for each run
    familiarity: Sequence[Sequence[Familiar | None]] = ()  # for each run, as in `ShownRun`
    score: Callable[[Sequence[str]], Sequence[float | None]] | None = None  # a caption an image
