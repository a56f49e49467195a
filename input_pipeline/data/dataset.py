"""A prepared dataset, opened for reading."""

import copy
import dataclasses
import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from input_pipeline.data import extras, store
from input_pipeline.data.assets import Assets
from input_pipeline.data.batch import Example, local_rows
from input_pipeline.data.loaders import LOADERS, Batches, as_tf_dataset
from input_pipeline.data.order import BatchPlan
from input_pipeline.data.remote import locate
from input_pipeline.data.schema import Extra
from input_pipeline.data.twins import find_twins
from input_pipeline.data.upgrade import upgraded
from input_pipeline.errors import UserError
from input_pipeline.text.facts import Facts
from input_pipeline.text.vocabulary import Vocabulary


class Dataset:
    """The folder that `prepare` writes, or the URL of a copy.

    `dataset[i]` is image i's `Example`. `batches` and `as_tf_dataset` feed training. An image's
    features are checked against their checksum as they are read, and all else as the dataset opens.

    Attributes:
      schema: The vocabulary, and what the other indices stand for.
      fingerprint: A digest of the content, the same wherever the folder is moved.
      synthetic: Whether the data is generated, rather than real.
      ids, file_names, splits, sizes: One for each image. A size is width and height, or None.
      facts: Likewise: what the user knows of it, by column.
      cues, held: What `carrying` gave it: each image's cues, and the names of further extras.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locate(path)
        manifest, open_features = upgraded(store.read_manifest(self.path))
        self._files = store.read_checked(self.path, manifest["checksums"])
        self.schema = Assets.of(self.path).schema()
        sources = {**self.schema.sources, **extras.sources_in(manifest)}
        self.schema = dataclasses.replace(self.schema, sources=sources)
        self.arrays = {
            name: store.as_array(self._files[f"{name}.bin"], layout, self.path / f"{name}.bin")
            for name, layout in manifest["arrays"].items()
        }
        self._has_checksums = None not in manifest["checksums"].values()
        self.fingerprint: str = manifest["fingerprint"]
        self.synthetic: bool = manifest["synthetic"]
        images = self._json("images.json")
        self.ids: list[int | str] = images["ids"]
        self.file_names: list[str] = images["file_names"]
        self.splits = np.asarray(images["splits"])
        self.sizes: list[list[int] | None] = images["sizes"]
        self.facts: list[Facts] = self._json(store.FACTS) if self.schema.facts else [{}] * len(self)
        self.cues: Sequence[Sequence[int]] = ()
        self.held: tuple[str, ...] = ()
        width = self.schema.feature_size
        self.features = open_features(self.path, self.arrays, width, self.file_names)
        self._respelled: dict[Vocabulary, Dataset] = {}

    def _json(self, name: str) -> Any:
        try:
            return json.loads(self._files[name].tobytes())
        except ValueError as error:
            raise store.damaged(self.path / name, str(error)) from None

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """What `prepare` chose, changed and left out."""
        return self._json(store.REPORT) if store.REPORT in self._files else {}

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Example:
        return next(self.read([range(len(self))[index]]))

    def read(self, indices: Sequence[int] | np.ndarray) -> Iterator[Example]:
        """These images, in order. From a bucket, many are fetched at once."""
        return map(self._example, indices, self.features.read(indices))

    def _example(self, index: int, features: np.ndarray) -> Example:
        """The image's other arrays, with these features."""
        arrays = self.arrays
        regions = slice(*arrays["region_spans"][index].tolist())
        places: dict[str, slice | int] = {
            **dict.fromkeys(["boxes", "labels"], regions),
            "relations": slice(*arrays["relation_spans"][index].tolist()),
            **dict.fromkeys(["scenes", "concepts", "concept_scores"], index),
        }
        fields = {name: arrays[name][place] for name, place in places.items() if name in arrays}
        own = {
            name: arrays[extras.array_name(name, per_region)][regions if per_region else index]
            for name, (_, _, per_region) in self.schema.extras.items()
        }
        facts, cues = self.facts[index], self.cues[index] if self.cues else ()
        return Example(features, **fields, schema=self.schema, extras=own, facts=facts, cues=cues)

    def attach(self, name: str, values: Sequence[Any], *, per_region: bool = False) -> None:
        """Store an input of your own in the dataset. It becomes `extras[name]` of its examples.

        Args:
          name: What a family's `inputs` calls it. Values that are stored are never replaced.
          values: A number or an array for each image, all of one shape, in the dataset's order.
          per_region: Each array has a row for each of its image's regions, as the boxes do.
        """
        extras.attach(self.path, name, values, self.arrays["region_spans"], per_region)
        vars(self).update(vars(Dataset(self.path)))

    def verify(self) -> str:
        """Check all features now. Returns the verdict, or refuses a damaged dataset."""
        for _ in self.features.read(self.arrays["feature_starts"].argsort()):
            pass
        if not self._has_checksums:
            return f"Not verified: {self.path} has no checksums. To add them, prepare it again."
        return "Verified: every file matches its checksums."

    @property
    def digests(self) -> np.ndarray:
        """A 64-bit digest of each image's features."""
        return self.features.identities["digests"]

    @property
    def sketches(self) -> np.ndarray:
        """A short vector for each image, by which `find` knows it in another dataset."""
        return self.features.identities["sketches"]

    @property
    def twins(self) -> np.ndarray:
        """For each image, the first that is a near copy, or has its captions. Most often itself."""
        return self.features.identities["twins"]

    def twins_across(self, split: str, other: str = "train") -> list[tuple[int, int]]:
        """The images of `split` that are in `other` under another name, each with that twin."""
        twins = self.twins.tolist()
        in_other = {twins[index]: index for index in np.flatnonzero(self.splits == other).tolist()}
        own = np.flatnonzero(self.splits == split).tolist()
        return [(index, in_other[twins[index]]) for index in own if twins[index] in in_other]

    def find(self, sketches: np.ndarray) -> np.ndarray:
        """For each image, which of another dataset's `sketches` is of the same photo, or -1."""
        first = find_twins(np.concatenate([sketches, self.sketches]))[len(sketches) :]
        return np.where(first < len(sketches), first, -1)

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

    def marked(self, index: int) -> list[str]:
        """Those captions as a model learns them, with slots in place of the image's facts."""
        return [self.schema.facts.mark(text, self.facts[index]) for text in self.captions(index)]

    @functools.cached_property
    def _captions(self) -> list[list[str]]:
        return self._json("captions.json")

    def tokens(self, index: int) -> list[np.ndarray]:
        """An image's reference captions, as word ids."""
        first, last = self.arrays["caption_spans"][index].tolist()
        spans = self.arrays["token_spans"][first:last].tolist()
        return [self.arrays["tokens"][start:stop] for start, stop in spans]

    def spelled_in(self, vocabulary: Vocabulary) -> "Dataset":
        """The same images, with their captions in the tokens of a model's own vocabulary."""
        if vocabulary == self.schema.vocabulary:
            return self
        if vocabulary not in self._respelled:
            texts = (text for index in range(len(self)) for text in self.marked(index))
            captions = [vocabulary.encode(vocabulary.tokenize(text)) for text in texts]
            stops = np.cumsum([0, *map(len, captions)])
            view = self._respelled[vocabulary] = copy.copy(self)
            view.schema = dataclasses.replace(self.schema, vocabulary=vocabulary)
            view.arrays = self.arrays | {
                "tokens": np.array([token for tokens in captions for token in tokens], np.int32),
                "token_spans": np.stack([stops[:-1], stops[1:]], axis=1),
            }
        return self._respelled[vocabulary]

    def carrying(
        self, cues: Sequence[Sequence[int]], arrays: Mapping[str, np.ndarray] = {}
    ) -> "Dataset":
        """The same images, each with its `cues`, and with extras that are only held in memory."""
        view = copy.copy(self)
        view.cues, view.held, view._respelled = cues, tuple(arrays), {}
        view.arrays = self.arrays | {extras.array_name(k, False): x for k, x in arrays.items()}
        held = {name: Extra(x.shape[1:], x.dtype.name)._asdict() for name, x in arrays.items()}
        view.schema = dataclasses.replace(self.schema, sources={**self.schema.sources, **held})
        return view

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

    def batches(self, split: str = "train", *, loader: str = "numpy", **options: Any) -> Batches:
        """Shuffled batches of captioned images, epoch after epoch, each a function of its step.

        Args:
          split: The images to draw on.
          loader: "numpy" or "tf.data", which give the same batches. "auto" prefers tf.data.

        Options:
          batch_size: Images in a global batch. It has no default.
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
        """
        if loader not in LOADERS:
            raise UserError(f"There is no loader {loader!r}. Choose from: {', '.join(LOADERS)}.")
        return LOADERS[loader](*self._plan(split, None, **options))

    def as_tf_dataset(self, split: str = "train", *, epochs: int = 1, **options: Any) -> Any:
        """What `batches` gives for these `options`, as a `tf.data.Dataset` of `Batch`es.

        It ends at `stop_step`, or if that is None, at the end of epoch number `epochs`. Each epoch
        has an order of its own, which `repeat` would not give.
        """
        return as_tf_dataset(*self._plan(split, epochs, **options))

    def _plan(
        self,
        split: str,
        epochs: int | None,
        *,
        batch_size: int,
        start_step: int = 0,
        stop_step: int | None = None,
        multiple: int = 1,
        host: int = 0,
        hosts: int = 1,
        **settings: Any,
    ) -> tuple[BatchPlan, range, range]:
        """What a loader takes: the plan, its steps, and this host's rows."""
        rows = local_rows(batch_size, multiple, host, hosts)
        plan = BatchPlan(self, split, batch_size, **settings)
        if stop_step is None:
            stop_step = 2**62 if epochs is None else epochs * plan.steps_per_epoch
        return plan, range(start_step, stop_step), rows
