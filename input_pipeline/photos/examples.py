"""Makes an `Example` of a photo, and gives new photos what a run's training photos got."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from input_pipeline.concepts import ConceptClassifier
from input_pipeline.data.batch import Example
from input_pipeline.data.schema import Schema, same_source
from input_pipeline.errors import UserError
from input_pipeline.json_files import Location
from input_pipeline.photos import annotator as annotators
from input_pipeline.photos.batches import annotate
from input_pipeline.photos.clusters import Clusters
from input_pipeline.photos.extractor import Extractor, first_object
from input_pipeline.photos.graphs import ObjectNamer
from input_pipeline.readers.photo_files import Photo
from input_pipeline.relations import spatial
from input_pipeline.relations.classifier import is_learned
from input_pipeline.text.vocabulary import Vocabulary


class Seen(NamedTuple):
    name: str
    example: Example | None
    error: str  # why it has no example
    digest: str  # of its file


def example_of(arrays: Mapping[str, np.ndarray], clusters: Mapping[str, Clusters]) -> Example:
    """Of the annotator's `arrays`, for training and captioning alike. `clusters` are by field."""
    found = {**arrays, **{f: of.assign(arrays["features"], f) for f, of in clusters.items()}}
    return Example(
        found["features"], found["boxes"], found.get("labels"), scenes=found.get("scenes")
    )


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
    """The recipe that gives a new photo these `inputs`, or a `UserError` that says why none can."""
    sources = schema.sources
    recipe = Extractor.of(sources["features"], "features", where)
    if "scenes" in inputs:
        encoder = Extractor.of(sources["scenes"], "scenes", where).encoder
        if not encoder.is_known_by(recipe.encoder.sha256):
            raise UserError(
                f"{where} has scenes from {encoder} and features from {recipe.encoder}, and "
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
    return recipe


class PhotoReader:
    """For the run in `folder`. The pretrained models are loaded when first needed.

    `copies` is as in `PhotoAnnotator`.
    """

    def __init__(
        self,
        schema: Schema,
        inputs: Collection[str],
        folder: Location,
        copies: Mapping[str, str | None],
    ) -> None:
        self._schema, self._inputs, self._folder, self._copies = schema, inputs, folder, copies

    @functools.cached_property
    def _annotator(self) -> annotators.PhotoAnnotator:
        recipe = extractor_for_photos(self._schema, self._inputs, self._folder)
        fields = {"features", "scenes"}.intersection(self._inputs)
        annotator = annotators.PhotoAnnotator(recipe, fields, self._copies)
        for field, names in annotator.names.items():
            source = self._schema.sources.get(field)
            is_ours = field == "scenes" or same_source(source, recipe.source)
            # A dataset names the objects itself, and may have found scenes of its own.
            if is_ours and not first_object(source) and self._schema.names[field] != names:
                raise UserError(
                    f"{self._folder} numbers its {field} unlike extract. Train it again."
                )
        return annotator

    @functools.cached_property
    def _clusters(self) -> dict[str, Clusters]:
        """For each field that needs them. Scenes from a file of their own have their own."""
        sources = self._schema.sources
        recipe = Extractor.of(sources["features"], "features", self._folder)
        names_cells = recipe.clusters and recipe.regions == "grid"
        made_by = {"labels": sources["features"]} if names_cells else {}
        if "scenes" in self._inputs and "clusters" in sources["scenes"]:
            made_by["scenes"] = sources["scenes"]
        return {field: Clusters.load(self._folder, of["clusters"]) for field, of in made_by.items()}

    @functools.cached_property
    def _name_objects(self) -> Callable[[np.ndarray], np.ndarray] | None:
        sources = self._schema.sources
        if not (first_object(sources.get("labels")) and "concepts" in sources):
            return None
        namer = ObjectNamer(sources["labels"], self._schema.names)
        return functools.partial(namer, classifier=ConceptClassifier.load(self._folder))

    def example(self, arrays: Mapping[str, np.ndarray]) -> Example:
        """Of a photo that has been encoded already."""
        names = {"labels": self._name_objects(arrays["features"])} if self._name_objects else {}
        return example_of({**arrays, **names}, self._clusters)

    def read(
        self, photos: Iterable[Photo | Image.Image], batch_size: int | None = None
    ) -> Iterator[Seen]:
        """A run that cannot caption photos is refused at once; photos are read when reached."""
        return (
            Seen(one.name, None if one.error else self.example(one.arrays), one.error, one.digest)
            for batch in annotate(self._annotator, photos, batch_size)
            for one in batch
        )
