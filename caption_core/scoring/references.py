"""The human captions that a system is scored against."""

import dataclasses
import hashlib
import json
import unicodedata
from collections.abc import Collection, Sequence

from input_pipeline import Dataset
from input_pipeline.readers.records import CaptionedImage
from input_pipeline.text.tokenizer import WORDS, Tokenizer


@dataclasses.dataclass(frozen=True)
class References:
    """Images that all have captions, the name of their split, and how to split their text."""

    images: Sequence[CaptionedImage]
    split: str
    tokenizer: Tokenizer = WORDS

    @property
    def captions(self) -> list[tuple[str, ...]]:
        return [image.captions for image in self.images]

    def without(self, ids: Collection[int | str]) -> "References":
        kept = [image for image in self.images if image.id not in ids]
        split = self.split if len(kept) == len(self.images) else f"{self.split}-subset"
        return References(kept, split, self.tokenizer)

    @property
    def canonical_order(self) -> list[int]:
        """An order of the images that does not depend on the file that they came in."""
        keys = [(_canonical(image.captions), str(image.id)) for image in self.images]
        return sorted(range(len(keys)), key=keys.__getitem__)

    @property
    def digest(self) -> str:
        """Of the captions alone, so that it is the same in any format, order and Unicode form."""
        content = json.dumps(sorted(map(_canonical, self.captions)))
        return hashlib.sha256(content.encode()).hexdigest()[:8]


def _canonical(captions: Sequence[str]) -> list[str]:
    return sorted(unicodedata.normalize("NFC", caption) for caption in captions)


def dataset_references(dataset: Dataset, split: str) -> References:
    return split_references(dataset_images(dataset), split, dataset.schema.vocabulary.tokenizer)


def dataset_images(dataset: Dataset) -> list[CaptionedImage]:
    columns = zip(dataset.ids, dataset.file_names, dataset.splits.tolist(), strict=True)
    return [CaptionedImage(*row, tuple(dataset.captions(n))) for n, row in enumerate(columns)]


def split_references(
    images: Sequence[CaptionedImage], split: str, tokenizer: Tokenizer = WORDS
) -> References:
    return References([i for i in images if i.split == split and i.captions], split, tokenizer)
