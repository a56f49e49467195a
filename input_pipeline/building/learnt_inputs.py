"""The inputs that are learnt from the training captions: concepts, objects' names and scenes."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from input_pipeline import concepts
from input_pipeline.building import scene_groups
from input_pipeline.building.same_schema import Original
from input_pipeline.building.words import Tokens
from input_pipeline.concepts import ConceptClassifier
from input_pipeline.data.schema import same_source
from input_pipeline.json_files import Location
from input_pipeline.photos import objects
from input_pipeline.photos.extractor import first_object
from input_pipeline.photos.graphs import ObjectNamer
from input_pipeline.text.nouns import nouns_among


class Captions(NamedTuple):
    """Of the training images."""

    rows: np.ndarray
    tokens: Tokens
    allowed: Collection[str]  # the words that may be concepts
    are_nouns: bool  # as the user has listed those

    @property
    def words(self) -> list[set[str]]:
        return [{w for words in own for w in words if w in self.allowed} for own in self.tokens]


@dataclasses.dataclass
class Inputs:
    """A dataset's arrays, sources and names, by field. The methods add to them, or replace some.

    Attributes:
      folder: The dataset's, which gets the models that give a new image the same inputs.
      pooled: [images, F]
      features: Gives an image's.
    """

    folder: Location
    pooled: np.ndarray
    features: Callable[[int], np.ndarray]
    arrays: dict[str, np.ndarray]
    sources: dict[str, Any]
    names: dict[str, tuple[str, ...]]

    def learn(self, captions: Captions) -> list[str]:
        """Returns what it chose, in sentences."""
        words = captions.words
        names = concepts.choose_concepts(words, captions.allowed)
        if not names or len(words) < concepts.FOLDS:
            return []
        column_of = {name: column for column, name in enumerate(names)}
        present = np.zeros((len(words), len(names)), bool)
        for row, used in enumerate(words):
            present[row, [column_of[word] for word in used if word in column_of]] = True
        classifier, out_of_fold = concepts.fit_out_of_fold(self.pooled[captions.rows], present)
        if self._is_ours("labels"):
            texts = (caption for own in captions.tokens for caption in own)
            nouns = names if captions.are_nouns else nouns_among(names, texts)
            self.names["labels"] = (*objects.LABELS, *nouns)
        self._apply(names, classifier, dict(zip(captions.rows.tolist(), out_of_fold, strict=True)))
        return self._choose_scenes(captions.rows, words) if self._is_ours("scenes") else []

    def copy(self, like: Original) -> None:
        if like.classifier:
            self._apply(like.schema.names["concepts"], like.classifier, {})

    def _is_ours(self, field: str) -> bool:
        """Whether the field came with objects that `extract` found, and not from another file."""
        source = self.sources["features"]
        return bool(first_object(source)) and same_source(self.sources.get(field), source)

    def _apply(
        self,
        names: tuple[str, ...],
        classifier: ConceptClassifier,
        out_of_fold: dict[int, ConceptClassifier],
    ) -> None:
        classifier.save(self.folder)
        self.sources["concepts"], self.names["concepts"] = classifier.source, names
        best, scores = classifier.predict(self.pooled)
        for fold in set(out_of_fold.values()):
            rows = [row for row, its in out_of_fold.items() if its is fold]
            best[rows], scores[rows] = fold.predict(self.pooled[rows])
        self.arrays |= {"concepts": best, "concept_scores": scores}
        if self._is_ours("labels"):
            name = ObjectNamer(self.sources["features"], self.names)
            images = range(len(self.pooled))
            labels = (name(self.features(n), out_of_fold.get(n, classifier)) for n in images)
            for (start, stop), own in zip(self.arrays["region_spans"], labels, strict=True):
                self.arrays["labels"][start:stop] = own

    def _choose_scenes(self, training: np.ndarray, words: list[set[str]]) -> list[str]:
        if scene_groups.suit(self.arrays["scenes"][training], self.names["scenes"], words):
            return ["Scenes have Places' names, since the captions speak of those places."]
        wholes = np.stack([self.features(n)[0] for n in range(len(self.pooled))])
        clusters, names = scene_groups.find_groups(wholes[training], words)
        clusters.save(self.folder)
        self.arrays["scenes"] = np.stack([clusters.assign(w[None], "scenes") for w in wholes])
        self.sources["scenes"] = self.sources["scenes"] | {"clusters": clusters.digest}
        self.names["scenes"] = names
        return [f'Scenes are {len(names)} groups of the training photos, such as "{names[0]}".']
