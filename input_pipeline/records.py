"""What readers hand to the dataset builder."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from input_pipeline.batch import Example

SPLITS = ("train", "val", "test")


@dataclasses.dataclass(frozen=True)
class CaptionedImage:
    """An image's entry in a captions file. `id` is what COCO results files call it."""

    id: int | str
    file_name: str
    split: str
    captions: tuple[str, ...]


class ImageFeatures(NamedTuple):
    """An image's entry in a feature file."""

    image: CaptionedImage
    example: Example
    size: tuple[int, int] | None  # width and height in pixels


class FeatureStream(NamedTuple):
    """The features of a dataset's images, in any order, each read when it is reached."""

    where: str  # for messages
    entries: Iterable[ImageFeatures]
    sources: Mapping[str, Any]  # as in Schema
    names: Mapping[str, tuple[str, ...]]
