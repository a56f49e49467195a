"""A photo's objects, with no detector: groups of neighbouring cells that look alike."""

import math

import numpy as np

from input_pipeline.concepts import ConceptClassifier, pool
from input_pipeline.encoders.regions import grid_boxes

# What `extract` calls the regions. A dataset then names the objects in its captions' words.
LABELS = ("whole image", "grid cell", "unnamed object")

_GROUPS = 6
_FEWEST_CELLS = 2
_LEAST_PROBABILITY = 0.35  # that a photo's captions use a word, for it to name an object


def kinds(cells: int, objects: int) -> np.ndarray:
    """The labels of a photo's regions, before any object has a name."""
    return np.repeat(np.arange(len(LABELS), dtype=np.int32), [1, cells, objects])


def find_objects(cells: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """From a square grid's unit features, in reading order, to the objects' and their boxes."""
    from scipy import ndimage
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    side = math.isqrt(len(cells))
    boxes = grid_boxes(side)
    looks = cells - cells.mean(axis=0)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True).clip(1e-6)
    points = np.hstack([looks, boxes[:, :2]])
    products = points @ points.T
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    tree = hierarchy.linkage(squareform(np.sqrt(squares.clip(0)), checks=False), "ward")
    group_of = hierarchy.fcluster(tree, _GROUPS, "maxclust").reshape(side, side)
    objects = []
    for group in np.unique(group_of):  # two dogs that lie apart are two objects
        parts, count = ndimage.label(group_of == group, np.ones((3, 3)))
        objects += [np.flatnonzero(parts == part + 1) for part in range(count)]
    objects.sort(key=lambda members: (-len(members), members[0]))
    fewest = min(_FEWEST_CELLS, len(objects[0]))
    objects = [members for members in objects[:most] if len(members) >= fewest]

    features = np.stack([cells[members].mean(axis=0) for members in objects])
    corners = [[*boxes[own, :2].min(axis=0), *boxes[own, 2:].max(axis=0)] for own in objects]
    return features / np.linalg.norm(features, axis=1, keepdims=True), np.array(corners)


def name_objects(
    features: np.ndarray, first: int, classifier: ConceptClassifier, nouns: np.ndarray
) -> np.ndarray:
    """Each region's label: one of `LABELS`, or after them one of the concepts that are `nouns`.

    The classifier knows only whole photos, and says which nouns the captions are likely to use.
    Each of those points at the object that differs from the rest of the photo most in that noun's
    direction. An object, from row `first` on, takes the likeliest noun that points at it, if any.
    """
    whole = pool(features).astype(np.float32)
    contrasts = features[first:] - whole
    contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True).clip(1e-6)
    labels = kinds(first - 1, len(contrasts))
    logits = (whole @ classifier.kernel + classifier.bias)[nouns]
    likely = np.flatnonzero(logits >= np.log(_LEAST_PROBABILITY / (1 - _LEAST_PROBABILITY)))
    for noun in likely[np.argsort(logits[likely])]:  # the likeliest comes last, and stays
        best = (contrasts @ classifier.kernel[:, nouns[noun]]).argmax()
        labels[first + best] = len(LABELS) + noun
    return labels
