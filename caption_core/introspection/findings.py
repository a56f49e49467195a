"""What a family finds out about a run. The page and the figures draw whatever is filled in."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np


class Attention(NamedTuple):
    """Each word's weights over one group of things."""

    title: str
    over: Literal["regions", "relations", "items"]  # the first two are drawn on the photo
    names: Sequence[str]  # empty for a region or relation that has none
    weights: np.ndarray  # [words, names]


class Reading(NamedTuple):
    """A caption, and what the model saw as it chose each word."""

    caption: str
    words: Sequence[str]  # as the model knows them
    spellings: Sequence[str]  # as they stand in the caption, between its spaces and marks
    probabilities: np.ndarray  # [words]
    candidates: Sequence[Sequence[str]]  # at each position, the likeliest words
    candidate_probabilities: np.ndarray  # [words, candidates]
    attention: Sequence[Attention]

    def attention_over(self, kind: str) -> Attention | None:
        return next((group for group in self.attention if group.over == kind), None)


class ImageFindings(NamedTuple):
    reading: Reading
    scenes: Sequence[tuple[str, float]] = ()  # the likeliest, with their probabilities
    other_scenes: Sequence[tuple[str, Reading]] = ()  # each put in place of the image's own


class Favourite(NamedTuple):
    """A label or word that a theme attends to more than the other themes do."""

    name: str
    lift: float  # its mean weight, as a multiple of an even share
    seen: int


class Theme(NamedTuple):
    name: str
    objects: Sequence[Favourite]
    words: Sequence[Favourite]


class Findings(NamedTuple):
    images: Sequence[ImageFindings]  # one for each of the study's examples
    themes: Sequence[Theme] = ()  # those that something sets apart
    themes_note: str = ""  # how to read them, or that they say nothing
