"""A dataset straight from captioned photos, whose features stay where the encoder put them."""

import collections
import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from input_pipeline.building.build import build_dataset
from input_pipeline.building.near_copies import Looks
from input_pipeline.building.options import CaptionOptions
from input_pipeline.building.splits import History, with_given_splits
from input_pipeline.building.words import read_words
from input_pipeline.data.dataset import Dataset
from input_pipeline.errors import UserError
from input_pipeline.hosts import Hosts
from input_pipeline.photos.encoded import EncodedPhotos
from input_pipeline.photos.encoding import encode, stored_of
from input_pipeline.photos.options import PhotoOptions
from input_pipeline.readers.collection import read_collection
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures

FEWEST_PHOTOS = 10
# Of the `CaptionOptions`, those that change the dataset which the same captions give.
SPLITTING = ("split_seed", "val_fraction")
SHAPING = (*SPLITTING, "tokens", "sentence_ends", "min_count")
WORD_LISTS = ("stopwords", "concepts")


class CaptionedPhotos:
    """Making one reads and checks the captions, and decodes no photo.

    Then call `find_in`, `encode` and `build`, in that order.

    Attributes:
      waiting: The photos that are not yet encoded.
      digests: Of the others, by name.
      drafts: By name, those of a photo's captions that a model wrote. They are no references.
    """

    def __init__(
        self, photos: Sequence[str], captions: Sequence[str], options: CaptionOptions
    ) -> None:
        self._options, self._report = options, options.new_report()
        images, photo_of = read_collection(photos, captions, options, self._report)
        listed = with_given_splits(images, options, self._report)
        self.images = [image for image in listed if image.captions]
        self.waiting = [photo_of[image.id] for image in self.images]
        self.digests: dict[str, str] = {}
        self.drafts: dict[str, list[str]] = {}
        self._check_enough("have captions")
        _, _, *lists = read_words(self.images, options, None, options.new_report())
        self._lists = [None if its is None else sorted(its) for its in lists]

    def find_in(self, store: EncodedPhotos, hosts: Hosts) -> None:
        hosts.check_same("photos", [photo.name for photo in self.waiting])
        self.digests = stored_of(store, self.waiting, hosts)
        self.waiting = [photo for photo in self.waiting if photo.name not in self.digests]

    def encode(self, store: EncodedPhotos, options: PhotoOptions, hosts: Hosts) -> str:
        """Returns a summary. Photos that cannot be read are left out, and listed."""
        names = [photo.name for photo in self.waiting]
        self.digests, skipped, summary = encode(
            store, self.waiting, names, options, held=self.digests, hosts=hosts
        )
        for name in skipped:
            self._report.leave_out("photos that cannot be read", name)
        self.images = [image for image in self.images if image.file_name in self.digests]
        self._check_enough("can be read")
        return f"Encoded {summary}" if names else "Nothing is new."

    def fingerprint(self, store: EncodedPhotos) -> str:
        """Of all that decides the dataset. A damaged photo's features get a new start."""
        stored = {name: (digest, store.start(digest)) for name, digest in self.digests.items()}
        rows = [(i.file_name, stored[i.file_name], i.split, i.captions) for i in self.images]
        chosen = [getattr(self._options, name) for name in SHAPING] + self._lists
        if names := self._options.facts:
            chosen += [names, sorted((image.file_name, image.facts) for image in self.images)]
        drafts = sorted((name, sorted(texts)) for name, texts in self.drafts.items())
        return hashlib.sha256(json.dumps([sorted(rows), chosen, *drafts]).encode()).hexdigest()

    def rows_in(
        self, store: EncodedPhotos, earlier: Dataset, digests: Mapping[str, str]
    ) -> dict[str, int]:
        """By name, each photo's row in an `earlier` dataset, whose photos had these `digests`.

        A photo is known by its file's content, or else by its looks, or else by its name.
        """
        row_named = {name: row for row, name in enumerate(earlier.file_names)}
        row_of = {digests[name]: row for name, row in row_named.items()}
        found = {name: row_of[digest] for name, digest in self.digests.items() if digest in row_of}
        absent = sorted({*row_of.values()} - {*found.values()})
        if absent and len(found) < len(self.digests):
            looks = Looks(store.extractor.source, len(absent) + len(self.digests))
            for n, example in enumerate(earlier.read(absent)):
                looks.add(n, example.features, example.boxes)
            for n, arrays in enumerate(map(store.arrays, self.digests.values()), len(absent)):
                looks.add(n, arrays["features"], arrays["boxes"])
            twins = looks.twins(range(len(looks.sketches))).tolist()
            absent_twins = collections.defaultdict(list)
            for n, first in enumerate(twins[: len(absent)]):
                absent_twins[first].append(n)
            for n, name in enumerate(self.digests, len(absent)):
                if name not in found and (alike := absent_twins.get(twins[n])):
                    apart = np.square(looks.sketches[alike] - looks.sketches[n], dtype=np.float32)
                    found[name] = absent[alike[apart.sum(axis=1).argmin()]]
        return {name: row_named[name] for name in self.digests if name in row_named} | found

    def build(
        self, store: EncodedPhotos, destination: Path, old_splits: Mapping[str, str]
    ) -> Dataset:
        """`old_splits`, by name, hold for images that the collection gives no split."""
        images = []
        for image in self.images:
            name, drafts = image.file_name, self.drafts.get(image.file_name, ())
            if drafts and {image.split, old_splits.get(name)} & {"val", "test"}:
                self._report.leave_out("held-out photos' captions that the model wrote", name)
                own = tuple(text for text in image.captions if text not in drafts)
                image = dataclasses.replace(image, captions=own)
            elif drafts:
                self._report.count("photos that only train, as the model wrote their captions")
            images += [image] * bool(image.captions)
        features, history = self._stream(store, images), History(old_splits, self.drafts)
        return build_dataset(
            destination, images, features, self._options, history=history, report=self._report
        )

    def _stream(self, store: EncodedPhotos, images: Sequence[CaptionedImage]) -> FeatureStream:
        digests = [self.digests[image.file_name] for image in images]
        photos = zip(images, store.examples(digests), map(store.start, digests), strict=True)
        return FeatureStream(
            str(store.folder),
            (
                ImageFeatures(image, example, size, start)
                for image, (example, size), start in photos
            ),
            dict.fromkeys(store.extractor.fields, store.extractor.source),
            {field: tuple(names) for field, names in store.header["names"].items()},
            store.assets,
            store.features_file,
        )

    def _check_enough(self, what: str) -> None:
        if len(self.images) < FEWEST_PHOTOS:
            raise UserError(
                f"Only {len(self.images)} of the photos {what}. Training needs at least "
                f"{FEWEST_PHOTOS}, and some hundreds to learn much."
            )
