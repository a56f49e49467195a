"""A prepared dataset's images, read one by one."""

import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from input_pipeline.data import store
from input_pipeline.data.batch import Example
from input_pipeline.data.remote import is_url, locate
from input_pipeline.data.schema import Schema
from input_pipeline.errors import UserError
from input_pipeline.imports import import_tensorflow
from input_pipeline.json_files import read_json


class StoredImages:
    """`images[i]` is image i's `Example`.

    Attributes:
      schema: The vocabulary, and what the other indices stand for.
      fingerprint: A digest of the content, the same wherever the folder is moved.
      synthetic: Whether the data is generated, rather than real.
      ids, file_names, splits: One for each image.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locate(path)
        manifest = store.read_manifest(self.path)
        self._images_per_file: int | None = manifest.get("images_per_file")
        if is_url(path) and not self._images_per_file:
            raise UserError(
                f"{path} is a plain copy of a dataset, which cannot be streamed. Copy it there "
                "with `python -m input_pipeline.upload DATASET URL`, or use it from a local disk."
            )
        self.arrays = store.open_arrays(self.path, manifest["arrays"])
        self.schema = Schema.load(self.path)
        self.fingerprint: str = manifest["fingerprint"]
        self.synthetic: bool = manifest["synthetic"]
        images = read_json(self.path / "images.json")
        self.ids: list[int | str] = images["ids"]
        self.file_names: list[str] = images["file_names"]
        self.splits = np.asarray(images["splits"])

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def feature_records(self) -> Any:
        """An uploaded dataset's `FeatureRecords`. None where the features are among `arrays`."""
        if not self._images_per_file:
            return None
        import_tensorflow()
        from input_pipeline.data.feature_records import FeatureRecords

        regions, width = self.counts("region"), self.schema.feature_size
        return FeatureRecords(self.path, regions, width, self._images_per_file)

    def __getitem__(self, index: int) -> Example:
        if self.feature_records:
            return next(self.read([range(len(self))[index]]))
        return self._example(index)

    def read(self, indices: Sequence[int] | np.ndarray) -> Iterator[Example]:
        """These images, in order. From an uploaded dataset, many are fetched at once."""
        if not self.feature_records:
            return map(self._example, indices)
        return map(self._example, indices, self.feature_records.read(indices))

    def _example(self, index: int, features: np.ndarray | None = None) -> Example:
        arrays = self.arrays
        regions = slice(*arrays["region_spans"][index].tolist())
        fields: dict[str, np.ndarray] = {
            n: arrays[n][regions] for n in ("features", "boxes", "labels") if n in arrays
        }
        if features is not None:
            fields["features"] = features
        if "relations" in arrays:
            span = slice(*arrays["relation_spans"][index].tolist())
            fields["relations"] = arrays["relations"][span]
        for name in ("scenes", "concepts", "concept_scores"):
            if name in arrays:
                fields[name] = arrays[name][index]
        return Example(**fields, schema=self.schema)

    def indices(self, split: str) -> np.ndarray:
        """The images of "train", "val" or "test"."""
        indices = np.flatnonzero(self.splits == split)
        if not len(indices):
            present = ", ".join(np.unique(self.splits))
            raise UserError(f"{self.path} has no images in split {split!r}. It has: {present}.")
        return indices

    def examples(self, split: str) -> list[Example]:
        return list(self.read(self.indices(split)))

    def captions(self, index: int) -> list[str]:
        """An image's reference captions, as their authors wrote them."""
        return self._captions[index]

    @functools.cached_property
    def _captions(self) -> list[list[str]]:
        return read_json(self.path / "captions.json")

    def tokens(self, index: int) -> list[np.ndarray]:
        """An image's reference captions, as word ids."""
        first, last = self.arrays["caption_spans"][index].tolist()
        spans = self.arrays["token_spans"][first:last].tolist()
        return [self.arrays["tokens"][start:stop] for start, stop in spans]

    def padded_tokens(self, images: list[int], chosen: np.ndarray, width: int) -> np.ndarray:
        """[images, C, width] of each image's `chosen` [images, C] captions, where it has them."""
        first, last = self.arrays["caption_spans"][images].T[..., None]
        spans = self.arrays["token_spans"].take(first + chosen, axis=0, mode="clip")
        places = spans[..., :1] + np.arange(width)
        real = (places < spans[..., 1:]) & (first + chosen < last)[..., None]
        return np.where(real, self.arrays["tokens"].take(places, mode="clip"), 0)

    def counts(self, what: str) -> np.ndarray:
        """Each image's number of "region", "relation" or "caption"; each caption's of "token"."""
        spans = self.arrays[f"{what}_spans"]
        return spans[:, 1] - spans[:, 0]
