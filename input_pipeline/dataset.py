"""A prepared dataset, opened for reading."""

import functools
import os
from collections.abc import Collection, Generator
from pathlib import Path

import numpy as np

from input_pipeline import store
from input_pipeline.batch import Batch, Example
from input_pipeline.documents import read_json
from input_pipeline.errors import UserError
from input_pipeline.loaders import LOADERS
from input_pipeline.order import BatchPlan
from input_pipeline.schema import Schema


class Dataset:
    """The folder that `prepare` writes. `dataset[i]` is image i's `Example`.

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

    def batches(
        self,
        split: str = "train",
        *,
        batch_size: int,
        stage: str = "xe",
        seed: int = 0,
        start_step: int = 0,
        stop_step: int | None = None,
        captions_per_image: int = 5,
        max_words: int = 24,
        inputs: Collection[str] | None = None,
        buckets: int = 8,
        multiple: int = 1,
        host: int = 0,
        hosts: int = 1,
        loader: str = "tf.data",
    ) -> Generator[Batch, None, None]:
        """Shuffled batches of captioned images, epoch after epoch, each a function of its step.

        Args:
          split: The images to draw on.
          batch_size: Images in a global batch.
          stage: "xe" batches carry `captions`, and "rl" batches `references`.
          seed: With the stage, it fixes the order.
          start_step: The first batch to give.
          stop_step: The first batch not to give. None goes on for ever.
          captions_per_image: How many captions to draw for each image of an "xe" batch.
          max_words: Where those captions are cut.
          inputs: The fields to load. None loads all that the dataset has.
          buckets: The most distinct shapes, and so compilations, to allow.
          multiple: Masked rows fill the global batch up to a multiple of this.
          host: Which slice of each global batch to give.
          hosts: How many slices there are.
          loader: "tf.data" or "numpy". Both give the same batches.
        """
        if loader not in LOADERS:
            raise UserError(f"There is no loader {loader!r}. Choose from: {', '.join(LOADERS)}.")
        plan = BatchPlan(
            self,
            split=split,
            batch_size=batch_size,
            stage=stage,
            seed=seed,
            captions_per_image=captions_per_image,
            max_words=max_words,
            inputs=tuple(self.schema.sources if inputs is None else inputs),
            buckets=buckets,
        )
        batch_at = functools.partial(plan.batch, multiple=multiple, host=host, hosts=hosts)
        steps = range(start_step, 2**62 if stop_step is None else stop_step)
        return LOADERS[loader](batch_at, steps)
