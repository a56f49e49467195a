"""Gives a user's own arrays what `prepare` would have computed for them."""

import dataclasses
import functools
from collections.abc import Collection

import numpy as np

from input_pipeline.concepts import ConceptClassifier, pool
from input_pipeline.data.batch import Example
from input_pipeline.data.schema import ASSETS_FOLDER, Schema
from input_pipeline.errors import UserError
from input_pipeline.json_files import Location
from input_pipeline.photos.graphs import relations_of
from input_pipeline.readers.validation import checked
from input_pipeline.relations import spatial
from input_pipeline.relations.classifier import RelationClassifier, is_learned


class Completer:
    """Checks and annotates examples as the dataset or run in `folder` would, for `inputs`."""

    def __init__(self, folder: Location, schema: Schema, inputs: Collection[str]) -> None:
        self._folder, self._schema, self._inputs = folder, schema, inputs

    @functools.cached_property
    def _classifier(self) -> ConceptClassifier:
        return ConceptClassifier.load(self._folder)

    @functools.cached_property
    def _relation_model(self) -> RelationClassifier:
        return RelationClassifier.load(self._folder / ASSETS_FOLDER)

    def __call__(self, example: Example, where: str) -> Example:
        schema, inputs = self._schema, self._inputs
        if example.schema is not None:
            schema.check_same_source(example.schema, inputs, where)
        is_unrelated = "relations" in inputs and example.relations is None
        if is_unrelated and is_learned(schema.sources["relations"]) and "labels" in schema.sources:
            inputs = [*inputs, "labels"]  # which the relation model reads
        unused = {name: None for name in ("labels", "relations", "scenes") if name not in inputs}
        example = dataclasses.replace(example, **unused)
        scale = schema.feature_scale.left_for(example.features)
        example = checked(example, schema.feature_size, schema.names, where, scale)

        if is_unrelated and example.boxes is not None:
            example = dataclasses.replace(example, relations=self._relations(example))
        if "concepts" in inputs and (example.concepts is None or example.concept_scores is None):
            concepts, scores = self._classifier.predict(pool(example.features)[None])
            example = dataclasses.replace(example, concepts=concepts[0], concept_scores=scores[0])

        missing = [name for name in dict.fromkeys(inputs) if getattr(example, name, ()) is None]
        if missing:
            raise UserError(
                f"{where} has no {' or '.join(missing)}, which this model reads. "
                f"Pass Example(features=..., {missing[0]}=...)."
            )
        return example

    def _relations(self, example: Example) -> np.ndarray | None:
        """None where the training data's graphs came from a file."""
        source, labels = self._schema.sources["relations"], example.labels
        if is_learned(source):
            if labels is not None:
                labels = self._relation_model.numbers_of(self._schema.names["labels"])[labels]
            return self._relation_model.graph(example.boxes, labels)
        if source != spatial.SOURCE:
            return None
        return relations_of(example.boxes, self._schema.sources["boxes"])
