"""A dataset straight from captioned photos, whose features stay where the encoder put them."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from input_pipeline.building.build import build_dataset
from input_pipeline.building.options import CaptionOptions
from input_pipeline.building.splits import with_given_splits
from input_pipeline.building.words import read_words
from input_pipeline.data.dataset import Dataset
from input_pipeline.errors import UserError
from input_pipeline.photos.batches import collection_levels
from input_pipeline.photos.encoded import EncodedPhotos
from input_pipeline.photos.encoding import choose_extractor, encode, settle_clusters, stored_of
from input_pipeline.photos.examples import example_of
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
        self._check_enough("have captions")
        _, _, *lists = read_words(self.images, options, None, options.new_report())
        self._lists = [None if its is None else sorted(its) for its in lists]

    def find_in(self, store: EncodedPhotos) -> None:
        self.digests = stored_of(store, self.waiting)
        self.waiting = [photo for photo in self.waiting if photo.name not in self.digests]

    def encode(self, store: EncodedPhotos, options: PhotoOptions) -> str:
        """Returns a summary. Photos that cannot be read are left out, and listed."""
        extractor, clusters = choose_extractor(store, options)
        summary = "Nothing is new."
        if self.waiting:
            if not options.like:
                names = [photo.name for photo in self.waiting]
                levels = {**collection_levels(names, self.waiting), **extractor.levels}
                extractor = dataclasses.replace(extractor, levels=levels)
            done = encode(store, extractor, self.waiting, len(self.waiting), options)
            self.digests, summary = self.digests | done.digests, f"Encoded {done.summary}"
            for name in done.skipped:
                self._report.leave_out("photos that cannot be read", name)
            self.images = [image for image in self.images if image.file_name in self.digests]
            self._check_enough("can be read")
        settle_clusters(store, self.digests.values(), clusters)
        return summary

    def fingerprint(self, store: EncodedPhotos) -> str:
        """Of all that decides the dataset. A damaged photo's features get a new start."""
        stored = {name: (digest, store.start(digest)) for name, digest in self.digests.items()}
        rows = [(i.file_name, stored[i.file_name], i.split, i.captions) for i in self.images]
        chosen = [getattr(self._options, name) for name in SHAPING] + self._lists
        return hashlib.sha256(json.dumps([sorted(rows), chosen]).encode()).hexdigest()

    def build(
        self, store: EncodedPhotos, destination: Path, old_splits: Mapping[str, str]
    ) -> Dataset:
        """`old_splits`, by digest or name, hold for images that the collection gives no split."""
        is_drawn = not any(image.split for image in self.images)

        def split_of(image: CaptionedImage) -> str:
            name = image.file_name
            old = old_splits.get(self.digests[name]) or old_splits.get(name, "")
            # A collection with no val of its own has had one taken out of its train.
            return (
                "val" if (image.split, old) == ("train", "val") and no_val else image.split or old
            )

        no_val = all(image.split != "val" for image in self.images)
        images = [dataclasses.replace(image, split=split_of(image)) for image in self.images]
        features = self._stream(store, images)
        return build_dataset(
            destination, images, features, self._options, grow=is_drawn, report=self._report
        )

    def _stream(self, store: EncodedPhotos, images: Sequence[CaptionedImage]) -> FeatureStream:
        clusters = store.clusters
        of_field = dict.fromkeys(store.header["unnamed"], clusters) if clusters else {}

        def entry(image: CaptionedImage) -> ImageFeatures:
            arrays = store.arrays(digest := self.digests[image.file_name])
            width, height = arrays["size"].tolist()
            example = example_of(arrays, of_field)
            return ImageFeatures(image, example, (width, height), store.start(digest))

        return FeatureStream(
            str(store.folder),
            map(entry, images),
            dict.fromkeys(store.extractor.fields, store.extractor.source),
            {field: tuple(names) for field, names in store.header["names"].items()},
            clusters.assets if clusters else {},
            store.features_file,
        )

    def _check_enough(self, what: str) -> None:
        if len(self.images) < FEWEST_PHOTOS:
            raise UserError(
                f"Only {len(self.images)} of the photos {what}. Training needs at least "
                f"{FEWEST_PHOTOS}, and some hundreds to learn much."
            )
