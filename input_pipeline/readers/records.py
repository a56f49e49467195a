"""What readers hand to the dataset builder."""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from input_pipeline.data.batch import Example
from input_pipeline.data.schema import UNSCALED, FeatureScale
from input_pipeline.errors import UserError

SPLITS = ("train", "val", "test")
SPLIT_OF_NAME = {
    **dict.fromkeys(["train", "training", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "eval"], "val"),
    **dict.fromkeys(["test", "testing", "evaluation", "holdout", "heldout"], "test"),
}
MAX_RELATIONS = 36  # of the graphs that we compute or prune
# Regions that `extract` gives every photo, under labels that come before the detector's.
FIXED_LABELS = ("image", "quadrant")

Size: TypeAlias = tuple[int, int]  # width and height in pixels
Arrays: TypeAlias = dict[str, np.ndarray]  # by the names of Example's fields, and "size"


def split_named(name: str) -> str:
    """The split of a key, sheet or folder: "dev", "val2014", "Test set", "partial-test"; or ""."""
    pattern = r"(?:partial-)?([a-z]+?)(?:20\d\d|-part\d+|[ _-]?(?:set|data|images|split))?"
    match = re.fullmatch(pattern, name.lower())
    return SPLIT_OF_NAME.get(match[1], "") if match else ""


def split_in_name(name: str) -> str:
    """The one split that a longer name mentions, as Flickr_8k.devImages.txt does; or ""."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    splits = set(filter(None, map(split_named, words)))
    return splits.pop() if len(splits) == 1 else ""


def splits_of_paths(paths: Sequence[str], by_file: bool = False) -> list[str]:
    """Each path's split, or "": that of its file if `by_file`, or else of its first such folder."""

    def by(split_of: Callable[[str], str]) -> list[str]:
        return [
            next(
                filter(None, [split_in_name(file) if by_file else "", *map(split_of, folders)]), ""
            )
            for *folders, file in (path.split("/") for path in paths)
        ]

    # "pets_test" is a split if all have one; "test_tube", among other things, is none.
    split_of = functools.cache(split_in_name)
    if not (all(splits := by(split_of)) and divide(splits)):
        splits = by(split_of := functools.cache(split_named))
    if "train" in splits and "test" not in splits:  # then it is the test, as for Hugging Face
        paths = [re.sub(r"(?i:(?<![a-z])eval)(?![a-z])", "test", path) for path in paths]
        return by(split_of)
    return splits


def divide(splits: Collection[str]) -> bool:
    """Whether they hold some images out, and not all."""
    return len(set(splits)) > 1 and not {"val", "test"}.isdisjoint(splits)


@dataclasses.dataclass(frozen=True)
class CaptionedImage:
    """An image's entry in a captions file. `id` is what COCO results files call it."""

    id: int | str
    file_name: str
    split: str  # empty until it has one
    captions: tuple[str, ...]
    size: Size | None = None
    where: str = dataclasses.field(default="", compare=False)  # its file and row, for messages
    facts: tuple[tuple[str, str], ...] = ()  # each column that has a value, and that value

    def __str__(self) -> str:
        return f"{self.where}, image {self.id}" if self.where else f"image {self.id}"


class ImageFeatures(NamedTuple):
    """An image's entry in a feature file."""

    image: CaptionedImage
    example: Example
    size: Size | None
    start: int | None = None  # the first row of its features in the stream's `file`


class FeatureStream(NamedTuple):
    """The features of a dataset's images, in any order, each read when it is reached."""

    where: str  # for messages
    entries: Iterable[ImageFeatures]
    sources: Mapping[str, Any]  # as in Schema
    names: Mapping[str, tuple[str, ...]]
    assets: Mapping[str, bytes] = {}  # as in RowFile
    # Flat float16 rows that hold the features already. It may only grow, as datasets link to it.
    file: Path | None = None
    scale: FeatureScale = UNSCALED  # that the entries have been given


class ArrayRow(NamedTuple):
    """One image in a file of arrays, found but not yet read."""

    key: str  # what that file calls the image
    where: str
    read: Callable[[], Arrays]  # raises ValueError, with the cause and the cure

    def __str__(self) -> str:
        return f"{self.where}, image {self.key}"


class RowFile(NamedTuple):
    """A file or folder of features, boxes, graphs or scenes."""

    path: Path
    rows: Sequence[ArrayRow]
    source: Any = None  # what made it, as in Schema; None where the format does not say
    names: Mapping[str, tuple[str, ...]] = {}
    assets: Mapping[str, bytes] = {}  # files that `source` needs to annotate a new image, by name


@dataclasses.dataclass
class ReadingReport:
    """What `prepare` chose, changed or left out. It is stored with the dataset."""

    skip_bad_rows: bool = False
    skip_missing: bool = False
    split_seed: int | None = None  # set where the split is ours
    left_out: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    changed: dict[str, int] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)  # on how each file was read
    split_notes: list[str] = dataclasses.field(default_factory=list)
    choices: list[str] = dataclasses.field(default_factory=list)  # settings derived from the data

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def count(self, change: str) -> None:
        self.changed[change] = self.changed.get(change, 0) + 1

    def leave_out(self, reason: str, item: object) -> None:
        self.left_out.setdefault(reason, []).append(str(item))

    def bad_row(self, problem: str) -> None:
        if not self.skip_bad_rows:
            raise UserError(f"{problem}\nOr pass --skip-bad-rows to skip and list such rows.")
        self.leave_out("bad rows", problem)
