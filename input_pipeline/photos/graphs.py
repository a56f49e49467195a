"""A photo's scene graph: its spatial relations, and its objects' names in the captions' words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from input_pipeline.concepts import ConceptClassifier, pool
from input_pipeline.photos import objects
from input_pipeline.photos.extractor import first_object, is_grid
from input_pipeline.relations import spatial

_LEAST_PROBABILITY = 0.35  # that a photo's captions use a word, for it to name an object


def relations_of(boxes: np.ndarray, source: Any) -> np.ndarray:
    """Among the objects, where the boxes' `source` found some in a grid; otherwise among all."""
    if first := first_object(source):
        return spatial.spatial_relations(boxes[first:]) + np.array([first, 0, first], np.int32)
    return spatial.spatial_relations(boxes, is_grid(source))


class ObjectNamer:
    """Names objects by a concept classifier, which knows only whole photos.

    It says which nouns a photo's captions are likely to use. Each of those points at the object
    that differs from the rest of the photo most in that noun's direction. An object takes the
    likeliest noun that points at it, and stays unnamed if none does.
    """

    def __init__(self, source: Any, names: Mapping[str, Sequence[str]]) -> None:
        """`source` and `names` are as in a schema, whose labels are `LABELS` and then the nouns."""
        self._first = first_object(source)
        column_of = {name: column for column, name in enumerate(names["concepts"])}
        self._columns = np.array(
            [column_of[n] for n in names["labels"][len(objects.LABELS) :]], int
        )

    def __call__(self, features: np.ndarray, classifier: ConceptClassifier) -> np.ndarray:
        """A label for each region."""
        whole = pool(features).astype(np.float32)
        contrasts = features[self._first :] - whole
        contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True).clip(1e-6)
        labels = objects.kinds(self._first - 1, len(contrasts))
        logits = (whole @ classifier.kernel + classifier.bias)[self._columns]
        likely = np.flatnonzero(logits >= np.log(_LEAST_PROBABILITY / (1 - _LEAST_PROBABILITY)))
        for noun in likely[np.argsort(logits[likely])]:  # the likeliest comes last, and stays
            best = (contrasts @ classifier.kernel[:, self._columns[noun]]).argmax()
            labels[self._first + best] = len(objects.LABELS) + noun
        return labels
