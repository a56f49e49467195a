"""Gives a user's own arrays what `prepare` would have computed for them."""

import dataclasses
import functools
from collections.abc import Collection

from input_pipeline.annotators import spatial
from input_pipeline.annotators.concepts import ConceptClassifier, pool
from input_pipeline.batch import Example
from input_pipeline.checks import checked
from input_pipeline.documents import Location
from input_pipeline.errors import UserError
from input_pipeline.schema import Schema


class Completer:
    """Checks and annotates examples as the dataset or run in `folder` would, for `inputs`."""

    def __init__(self, folder: Location, schema: Schema, inputs: Collection[str]) -> None:
        self._folder, self._schema, self._inputs = folder, schema, inputs

    @functools.cached_property
    def _classifier(self) -> ConceptClassifier:
        return ConceptClassifier.load(self._folder)

    def __call__(self, example: Example, where: str) -> Example:
        schema, inputs = self._schema, self._inputs
        if example.schema is not None:
            schema.check_same_source(example.schema, inputs, where)
        unused = {name: None for name in ("labels", "relations", "scenes") if name not in inputs}
        example = dataclasses.replace(example, **unused)
        example = checked(example, schema.feature_size, schema.names, where)

        is_spatial = "relations" in inputs and schema.sources["relations"] == spatial.SOURCE
        if is_spatial and example.relations is None and example.boxes is not None:
            relations = spatial.spatial_relations(example.boxes)
            example = dataclasses.replace(example, relations=relations)
        if "concepts" in inputs and (example.concepts is None or example.concept_scores is None):
            concepts, scores = self._classifier.predict(pool(example.features)[None])
            example = dataclasses.replace(example, concepts=concepts[0], concept_scores=scores[0])

        missing = [name for name in inputs if getattr(example, name) is None]
        if missing:
            raise UserError(
                f"{where} has no {' or '.join(missing)}, which this model reads. "
                f"Pass Example(features=..., {missing[0]}=...)."
            )
        return example
