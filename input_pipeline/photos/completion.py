"""Adds to a photo's regions what a model reads beside them, in training and in captioning alike."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from input_pipeline.concepts import ConceptClassifier, pool
from input_pipeline.data.assets import Assets
from input_pipeline.data.batch import Example
from input_pipeline.photos import objects
from input_pipeline.photos.clusters import Clusters
from input_pipeline.photos.extractor import first_object, is_grid
from input_pipeline.relations import spatial
from input_pipeline.relations.classifier import RelationClassifier, is_learned


@dataclasses.dataclass
class Completer:
    """`sources` and `names` are as in a schema, and `assets` has the models that they name."""

    assets: Assets
    sources: Mapping[str, Any]
    names: Mapping[str, Sequence[str]]

    def complete(
        self, example: Example, fields: Collection[str], fold: ConceptClassifier | None = None
    ) -> Example:
        """Compute these `fields` anew. Any that came from the encoder or a file stays as it is.

        A training image is named by the classifier of its `fold`, which never saw its captions.
        """
        features, found = example.features, dict[str, Any]()
        if "relations" in fields and example.boxes is not None:
            found["relations"] = self._relations(example)
        if "labels" in fields and self.names_objects:
            first, classifier = first_object(self.sources["labels"]), fold or self._classifier
            found["labels"] = objects.name_objects(features, first, classifier, self._nouns)
        elif "labels" in fields and self._cell_clusters:
            found["labels"] = self._cell_clusters.assign(features, "labels")
        if "scenes" in fields and self._scene_clusters:
            found["scenes"] = self._scene_clusters.assign(features, "scenes")
        if "concepts" in fields:
            best, scores = (fold or self._classifier).predict(pool(features)[None])
            found |= {"concepts": best[0], "concept_scores": scores[0]}
        return dataclasses.replace(example, **found)

    def _relations(self, example: Example) -> np.ndarray | None:
        boxes, labels, of_boxes = example.boxes, example.labels, self.sources.get("boxes")
        if is_learned(self.sources["relations"]):
            numbers = None if labels is None else self._relation_labels[labels]
            return self._relation_model.graph(boxes, numbers)
        if self.sources["relations"] != spatial.SOURCE:
            return example.relations
        if first := first_object(of_boxes):  # among the objects alone
            return spatial.spatial_relations(boxes[first:]) + np.array([first, 0, first], np.int32)
        return spatial.spatial_relations(boxes, is_grid(of_boxes))

    @property
    def names_objects(self) -> bool:
        return bool(first_object(self.sources.get("labels"))) and "concepts" in self.sources

    @functools.cached_property
    def _nouns(self) -> np.ndarray:
        """The concept of each label that follows `objects.LABELS`."""
        column_of = {name: column for column, name in enumerate(self.names["concepts"])}
        return np.array([column_of[n] for n in self.names["labels"][len(objects.LABELS) :]], int)

    @functools.cached_property
    def _classifier(self) -> ConceptClassifier:
        return ConceptClassifier.load(self.assets)

    @functools.cached_property
    def _relation_model(self) -> RelationClassifier:
        return RelationClassifier.load(self.assets)

    @functools.cached_property
    def _relation_labels(self) -> np.ndarray:
        return self._relation_model.numbers_of(self.names["labels"])

    @functools.cached_property
    def _cell_clusters(self) -> Clusters | None:
        source = self.sources["labels"]
        names_cells = is_grid(source) and not first_object(source)
        return Clusters.load(self.assets, source) if names_cells else None

    @functools.cached_property
    def _scene_clusters(self) -> Clusters | None:
        return Clusters.load(self.assets, self.sources["scenes"])
