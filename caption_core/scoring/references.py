"""The human captions that a system is scored against."""

import dataclasses
import hashlib
import json
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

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

    def without(self, ids: Collection[str]) -> "References":
        kept = [image for image in self.images if str(image.id) not in ids]
        split = self.split if len(kept) == len(self.images) else f"{self.split}-subset"
        return References(kept, split, self.tokenizer)

    @property
    def digest(self) -> str:
        """Of the captions alone, so that it is the same in any format, order and Unicode form."""
        texts = (sorted(unicodedata.normalize("NFC", c) for c in each) for each in self.captions)
        return hashlib.sha256(json.dumps(sorted(texts)).encode()).hexdigest()[:8]

    def in_order(self, captions: Mapping[Any, str]) -> list[str]:
        """From a system's captions by id to one for each of these images."""
        by_id = {str(image): caption for image, caption in captions.items()}
        return [by_id[str(image.id)] for image in self.images]


def dataset_references(dataset: Dataset, split: str) -> References:
    images = [image for image in dataset_images(dataset) if image.split == split and image.captions]
    return References(images, split, dataset.schema.vocabulary.tokenizer)


def dataset_images(dataset: Dataset) -> list[CaptionedImage]:
    columns = zip(dataset.ids, dataset.file_names, dataset.splits.tolist(), strict=True)
    return [CaptionedImage(*row, tuple(dataset.captions(n))) for n, row in enumerate(columns)]
