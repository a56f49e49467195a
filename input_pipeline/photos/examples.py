"""Gives a new photo, or a user's own arrays, the `Example` that a run's training photos got."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from PIL import Image

from input_pipeline.data.assets import Assets
from input_pipeline.data.batch import Example
from input_pipeline.data.schema import Schema, same_source
from input_pipeline.errors import UserError
from input_pipeline.photos import annotator as annotators
from input_pipeline.photos.batches import annotate
from input_pipeline.photos.completion import Completer
from input_pipeline.photos.extractor import Extractor, first_object
from input_pipeline.readers.photo_files import PHOTO_TYPES, AnyPhoto, Photo, as_photo
from input_pipeline.readers.validation import checked
from input_pipeline.relations import spatial
from input_pipeline.relations.classifier import is_learned
from input_pipeline.text.vocabulary import Vocabulary

AnyImage: TypeAlias = AnyPhoto | Example | np.ndarray


class Seen(NamedTuple):
    name: str
    example: Example | None
    error: str  # why it has no example
    digest: str  # of its file


def blank_schema(extractor: Extractor, copy: str | None = None) -> Schema:
    """Of a dataset from this extractor that has no captions yet, and so no words."""
    from input_pipeline.encoders.loading import load_encoder

    width = load_encoder(extractor.encoder.folder("encoder", copy)).width
    sources = dict.fromkeys(["features", "boxes"], extractor.source)
    schema = Schema(Vocabulary.build([], [], 1), width, sources, {})
    return with_encoder_copy(schema, copy) if copy else schema


def with_encoder_copy(schema: Schema, copy: str) -> Schema:
    """The same, but that the features' encoder is to be read from `copy`, which is checked."""
    extractor = Extractor.of(schema.sources["features"], "features", "The data")
    folder = extractor.encoder.folder("encoder", copy)
    encoder = dataclasses.replace(extractor.encoder, model=str(folder), revision=None)
    source = dataclasses.replace(extractor, encoder=encoder).source
    return dataclasses.replace(schema, sources={**schema.sources, "features": source})


def extractor_for_photos(schema: Schema, inputs: Collection[str], where: object) -> Extractor:
    """That which gives a new photo these `inputs`, or a `UserError` that says why none can."""
    sources = schema.sources
    extractor = Extractor.of(sources["features"], "features", where)
    if "scenes" in inputs:
        encoder = Extractor.of(sources["scenes"], "scenes", where).encoder
        if not encoder.is_known_by(extractor.encoder.sha256):
            raise UserError(
                f"{where} has scenes from {encoder} and features from {extractor.encoder}, and "
                "photos are captioned with one encoder. Prepare its data without --scenes."
            )
    relations = sources["relations"] if "relations" in inputs else spatial.SOURCE
    has_other_labels = "labels" in inputs and not same_source(
        sources["labels"], sources["features"]
    )
    if has_other_labels or not (relations == spatial.SOURCE or is_learned(relations)):
        raise UserError(
            f"{where} was trained on scene graphs from a file, which cannot be made for new "
            "photos. Prepare its data with --relation-model in place of --graphs, or with neither."
        )
    return extractor


class PhotoReader:
    """For the run that has these `assets`. The pretrained models are loaded when first needed.

    `copies` is as in `PhotoAnnotator`.
    """

    def __init__(
        self,
        schema: Schema,
        inputs: Collection[str],
        assets: Assets,
        copies: Mapping[str, str | None],
    ) -> None:
        self._schema, self._inputs, self._assets, self._copies = schema, inputs, assets, copies
        self._complete = Completer(assets, schema.sources, schema.names).complete

    def read(
        self, photos: Iterable[Photo | Image.Image], batch_size: int | None = None
    ) -> Iterator[Seen]:
        """A run that cannot caption photos is refused at once; photos are read when reached."""
        return (
            Seen(one.name, None if one.error else self.example(one.arrays), one.error, one.digest)
            for batch in annotate(self._annotator, photos, batch_size)
            for one in batch
        )

    def examples(self, images: Iterable[AnyImage]) -> list[Example]:
        """Each image as the model reads it. One that cannot be read is refused."""
        if isinstance(images, (Example, *PHOTO_TYPES)):
            raise UserError("caption takes a list of images. For one, pass [image].")
        found: list[Any] = list(images)
        photos = {n: as_photo(i) for n, i in enumerate(found) if isinstance(i, PHOTO_TYPES)}
        for n, seen in zip(photos, self.read(photos.values()) if photos else (), strict=True):
            if seen.error:
                raise UserError(f"{seen.name or f'Image {n}'} cannot be read: {seen.error}.")
            found[n] = seen.example
        return [self._checked(image, f"Image {n}") for n, image in enumerate(found)]

    def example(self, arrays: Mapping[str, np.ndarray]) -> Example:
        """Of the encoder's `arrays`. Labels that the model does not read still name the regions."""
        schema, fields = self._schema, {*self._inputs}
        if same_source(schema.sources.get("labels"), schema.sources["features"]):
            fields.add("labels")
        regions = Example(arrays["features"], arrays["boxes"])
        regions = checked(regions, schema.feature_size, {}, "A photo", schema.feature_scale)
        named: Any = {field: arrays.get(field) for field in fields & {"labels", "scenes"}}
        return self._complete(dataclasses.replace(regions, **named), fields)

    def _checked(self, example: Any, where: str) -> Example:
        """A dataset's example, or a user's own, with the relations and concepts that it lacks."""
        if isinstance(example, np.ndarray | jax.Array):
            example = Example(example)
        if not isinstance(example, Example):
            raise UserError(
                f"{where} is a {type(example).__name__}. Pass a photo's path, bytes or open file, "
                "a PIL image, an input_pipeline.Example, or an array of (regions, width)."
            )
        schema, inputs = self._schema, self._inputs
        if example.schema is not None:
            schema.check_same_source(example.schema, inputs, where)
        lacking = ["relations"] * ("relations" in inputs and example.relations is None)
        if lacking and is_learned(schema.sources["relations"]) and "labels" in schema.sources:
            inputs = [*inputs, "labels"]  # which the relation model reads
        if "concepts" in inputs and (example.concepts is None or example.concept_scores is None):
            lacking.append("concepts")
        unused: Any = dict.fromkeys({"labels", "relations", "scenes"}.difference(inputs))
        example = dataclasses.replace(example, **unused)
        scale = schema.feature_scale.left_for(example.features)
        example = checked(example, schema.feature_size, schema.names, where, scale)
        example = self._complete(example, lacking)
        if missing := [n for n in dict.fromkeys(inputs) if getattr(example, n, ()) is None]:
            raise UserError(
                f"{where} has no {' or '.join(missing)}, which this model reads. "
                f"Pass Example(features=..., {missing[0]}=...)."
            )
        return example

    @functools.cached_property
    def _annotator(self) -> annotators.PhotoAnnotator:
        extractor = extractor_for_photos(self._schema, self._inputs, self._assets)
        fields = {"features", "scenes"}.intersection(self._inputs)
        annotator = annotators.PhotoAnnotator(extractor, fields, self._copies)
        for field, names in annotator.names.items():
            source = self._schema.sources.get(field)
            is_ours = field == "scenes" or same_source(source, extractor.source)
            # A dataset names the objects itself, and may have found scenes of its own.
            if is_ours and not first_object(source) and self._schema.names[field] != names:
                raise UserError(
                    f"{self._assets} numbers its {field} unlike extract. Train it again."
                )
        return annotator
