"""The inputs that are learnt from the training captions: concepts, objects' names and scenes."""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

from input_pipeline import concepts
from input_pipeline.building import scene_groups
from input_pipeline.building.regions import Regions
from input_pipeline.building.words import Tokens
from input_pipeline.concepts import ConceptClassifier
from input_pipeline.data.assets import Assets
from input_pipeline.data.batch import Example
from input_pipeline.data.schema import same_source
from input_pipeline.json_files import Location
from input_pipeline.photos import objects
from input_pipeline.photos.completion import Completer
from input_pipeline.photos.extractor import first_object
from input_pipeline.text.nouns import nouns_among

_PLACES_SUIT = "Scenes have Places' names, since the captions speak of those places."


@dataclasses.dataclass
class LearntInputs:
    """Adds to the `regions`' arrays, and to the `sources` and `names`, or replaces some.

    The models go into the dataset's `folder`, from which a new photo gets the same inputs.
    """

    folder: Location
    regions: Regions
    sources: dict[str, Any]
    names: dict[str, tuple[str, ...]]

    def learn(
        self, rows: np.ndarray, tokens: Tokens, allowed: Collection[str], are_nouns: bool
    ) -> list[str]:
        """From the training images' `rows` and `tokens`. Returns what it chose, in sentences.

        Only the `allowed` words may be concepts. They `are_nouns` where the user has listed them.
        """
        words = [{word for text in own for word in text if word in allowed} for own in tokens]
        names = concepts.choose_concepts(words)
        if not names or len(words) < concepts.FOLDS:
            return []
        classifier, folds = concepts.fit_out_of_fold(self.regions.pooled[rows], words, names)
        if first_object(self.sources.get("labels")):
            nouns = names if are_nouns else nouns_among(names, (t for own in tokens for t in own))
            self.names["labels"] = (*objects.LABELS, *nouns)
        choices, regroup = [], False
        of_features = self.sources["features"]
        if first_object(of_features) and same_source(self.sources.get("scenes"), of_features):
            regroup = not scene_groups.suit(
                self.regions.arrays["scenes"][rows], self.names["scenes"], words
            )
            choices = [self._find_groups(rows, words) if regroup else _PLACES_SUIT]
        self.apply(classifier, names, dict(zip(rows.tolist(), folds, strict=True)), regroup)
        return choices

    def _find_groups(self, rows: np.ndarray, words: list[set[str]]) -> str:
        clusters, names = scene_groups.find_groups(self.regions.wholes[rows], words)
        clusters.save(self.folder)
        self.sources["scenes"] = self.sources["scenes"] | {"clusters": clusters.digest}
        self.names["scenes"] = names
        self.regions.arrays["scenes"] = np.zeros((len(self.regions.rows), len(names)), np.float32)
        return f'Scenes are {len(names)} groups of the training photos, such as "{names[0]}".'

    def apply(
        self,
        classifier: ConceptClassifier,
        names: tuple[str, ...],
        fold_of: dict[int, ConceptClassifier],
        regroup: bool = False,
    ) -> None:
        """Give every image its concepts, and its objects their names."""
        classifier.save(self.folder)
        self.sources["concepts"], self.names["concepts"] = classifier.source, names
        # All at once, from what is in memory: features without objects are never read back.
        pooled, arrays = self.regions.pooled, self.regions.arrays
        best, scores = classifier.predict(pooled)
        for fold in set(fold_of.values()):
            rows = [row for row, its in fold_of.items() if its is fold]
            best[rows], scores[rows] = fold.predict(pooled[rows])
        arrays |= {"concepts": best, "concept_scores": scores}

        completer = Completer(Assets.of(self.folder), self.sources, self.names)
        if fields := ["labels"] * completer.names_objects + ["scenes"] * regroup:
            for row, (start, stop) in enumerate(arrays["region_spans"]):
                example = Example(self.regions.features(row))
                example = completer.complete(example, fields, fold_of.get(row))
                for field in fields:
                    place = slice(start, stop) if field == "labels" else row
                    arrays[field][place] = getattr(example, field)
