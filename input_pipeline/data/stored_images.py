"""A prepared dataset's images, read one by one."""

import functools
import os
from pathlib import Path

import numpy as np

from input_pipeline.data import store
from input_pipeline.data.batch import Example
from input_pipeline.data.schema import Schema
from input_pipeline.errors import UserError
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
        self.path = Path(path).expanduser()
        manifest = store.read_manifest(self.path)
        self._arrays = store.map_arrays(self.path, manifest["arrays"])
        self.schema = Schema.load(self.path)
        self.fingerprint: str = manifest["fingerprint"]
        self.synthetic: bool = manifest["synthetic"]
        images = read_json(self.path / "images.json")
        self.ids: list[int | str] = images["ids"]
        self.file_names: list[str] = images["file_names"]
        self.splits = np.asarray(images["splits"])

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Example:
        arrays = self._arrays
        regions = slice(*arrays["region_spans"][index].tolist())
        fields: dict[str, np.ndarray] = {
            n: arrays[n][regions] for n in ("features", "boxes", "labels") if n in arrays
        }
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
        return [self[index] for index in self.indices(split)]

    def captions(self, index: int) -> list[str]:
        """An image's reference captions, as their authors wrote them."""
        return self._captions[index]

    @functools.cached_property
    def _captions(self) -> list[list[str]]:
        return read_json(self.path / "captions.json")

    def tokens(self, index: int) -> list[np.ndarray]:
        """An image's reference captions, as word ids."""
        first, last = self._arrays["caption_spans"][index].tolist()
        spans = self._arrays["token_spans"][first:last].tolist()
        return [self._arrays["tokens"][start:stop] for start, stop in spans]

    def padded_tokens(self, images: list[int], chosen: np.ndarray, width: int) -> np.ndarray:
        """[images, C, width] of each image's `chosen` [images, C] captions, where it has them."""
        first, last = self._arrays["caption_spans"][images].T[..., None]
        spans = self._arrays["token_spans"].take(first + chosen, axis=0, mode="clip")
        places = spans[..., :1] + np.arange(width)
        real = (places < spans[..., 1:]) & (first + chosen < last)[..., None]
        return np.where(real, self._arrays["tokens"].take(places, mode="clip"), 0)

    def counts(self, what: str) -> np.ndarray:
        """Each image's number of "region", "relation" or "caption"; each caption's of "token"."""
        spans = self._arrays[f"{what}_spans"]
        return spans[:, 1] - spans[:, 0]
