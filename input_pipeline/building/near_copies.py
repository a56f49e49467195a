"""Which images would give each other away across splits: copies, and shots with one caption."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipeline.data import twins
from input_pipeline.photos.extractor import is_extracted

_LAYOUT_SIZE, _FEWEST_CELLS = 512, 16
# Halving a photo moved its layout by up to 1.09, and 0.82 of the way to its eighth neighbour.
# Flickr8k's lie 1.2 apart, and 0.9 of that way.
_LAYOUTS = twins.Nearness(apart=1.15, of_neighbour=0.82)
# A shorter or commoner caption names a class, which every split should have.
_FEWEST_WORDS, _MOST_SHOTS = 4, 32
# A larger share of the collection would swamp a split, and more shots may still be a class.
_SMALL_SHARE, _FEW_COPIES, _FEW_SHOTS = 0.1, 3, 10


class Looks:
    """Collects what tells photos apart, from features of this `source`.

    A sketch knows a photo that was saved again. Resizing moves it too far, but leaves the layout:
    how each cell of a grid differs from the others.
    """

    def __init__(self, source: Any, count: int) -> None:
        grid, tokens = (
            source.get(key, 0) if is_extracted(source) else 0 for key in ("grid", "tokens")
        )
        self._cells = slice(1, 1 + grid**2) if grid else slice(tokens**2)
        self.sketches = np.zeros((count, twins.SKETCH_SIZE), np.float16)
        self._layouts: dict[int, np.ndarray] = {}

    def add(self, row: int, features: np.ndarray, boxes: np.ndarray | None) -> None:
        self.sketches[row] = twins.sketch(features, boxes)
        cells = features[self._cells].astype(np.float32, copy=False)
        if len(cells) >= _FEWEST_CELLS and cells.shape[1] >= twins.NARROW:
            self._layouts[row] = twins.folded(cells - cells.mean(axis=0), _LAYOUT_SIZE)

    def twins(self, rows: Sequence[int]) -> np.ndarray:
        """For each of `rows`, the position of the first that is the same photo, or nearly."""
        found = twins.find_twins(self.sketches[rows])
        if not all(row in self._layouts for row in rows):
            return found
        layouts = np.stack([self._layouts[row] for row in rows])
        links = [*enumerate(found), *enumerate(twins.find_twins(layouts, _LAYOUTS))]
        return twins.first_linked(len(rows), links)


def with_same_captions(first: np.ndarray, tokens: Sequence[Sequence[Sequence[str]]]) -> np.ndarray:
    """Adds to the twins `first` those images that have most of their words in shared captions."""
    images_of = collections.defaultdict(list)
    words = [0] * len(tokens)
    for image, captions in enumerate(tokens):
        for caption in set(map(tuple, captions)):
            images_of[caption].append(image)
            words[image] += len(caption)
    shared = collections.Counter[tuple[int, ...]]()
    for caption, images in images_of.items():
        if 1 < len(images) <= _MOST_SHOTS:
            shared.update(dict.fromkeys(itertools.combinations(images, 2), len(caption)))
    links = [
        pair
        for pair, count in shared.items()
        if count >= _FEWEST_WORDS and 2 * count > max(words[image] for image in pair)
    ]
    return twins.first_linked(len(first), [*enumerate(first), *links])


def kept_together(copies: np.ndarray, twins: np.ndarray) -> list[int]:
    """Each image's group for a drawn split: its `twins`, or if they are many its `copies` alone."""
    groups, small = np.arange(len(twins)), max(_FEW_COPIES, _SMALL_SHARE * len(twins))
    for first, most in (copies, small), (twins, min(small, _FEW_SHOTS)):
        groups = np.where(np.bincount(first)[first] <= most, first, groups)
    return groups.tolist()
