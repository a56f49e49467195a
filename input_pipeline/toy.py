"""A synthetic world for the demos, in which each paper's idea is needed.

An image holds one animal of each habitat, and one thing. Its captions say what one animal does to
the thing. Which animal follows from the scene, and the verb from the predicate of the relation
between the two. Features show only kinds and colours, and boxes are random, so neither tells.
"""

from pathlib import Path

import numpy as np

from input_pipeline.building.build import build_dataset
from input_pipeline.data.batch import Example
from input_pipeline.data.dataset import Dataset
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures

ANIMALS_OF_SCENE = {
    "farm": ("cow", "goat", "pig"),
    "beach": ("crab", "seal", "gull"),
    "forest": ("fox", "bear", "deer"),
    "house": ("cat", "dog", "mouse"),
}
THINGS = ("ball", "box", "hat", "kite", "drum", "boot")
COLOURS = ("red", "blue", "green", "white", "black")
VERB_OF_PREDICATE = {"on": "rides", "behind": "chases", "under": "carries", "facing": "watches"}

_KINDS = (*(kind for kinds in ANIMALS_OF_SCENE.values() for kind in kinds), *THINGS)
_PREDICATES = (*VERB_OF_PREDICATE, "near")
_TEMPLATES = (
    "A {colour} {animal} {verb} a {thing_colour} {thing}.",
    "A {colour} {animal} {verb} a {thing}.",
    "The {animal} {verb} a {thing_colour} {thing}.",
)
_IMAGES = {"train": 3000, "val": 200, "test": 200}
_FEATURE_SIZE = 32


def build_toy_world(destination: Path, seed: int = 0) -> Dataset:
    random = np.random.default_rng(seed)
    looks = {name: random.normal(size=_FEATURE_SIZE) for name in (*_KINDS, *COLOURS)}
    splits = [split for split, count in _IMAGES.items() for _ in range(count)]
    entries = [_draw(random, looks, number, split) for number, split in enumerate(splits)]
    names = {"labels": _KINDS, "relations": _PREDICATES, "scenes": tuple(ANIMALS_OF_SCENE)}
    source = {"name": "synthetic toy world", "seed": seed}
    sources = dict.fromkeys(["features", "boxes", *names], source)
    features = FeatureStream("the synthetic toy world", entries, sources, names)
    return build_dataset(destination, [e.image for e in entries], features, synthetic=True)


def _draw(
    random: np.random.Generator, looks: dict[str, np.ndarray], number: int, split: str
) -> ImageFeatures:
    cast = [str(random.choice(kinds)) for kinds in (*ANIMALS_OF_SCENE.values(), THINGS)]
    scene = int(random.integers(len(ANIMALS_OF_SCENE)))
    kinds = random.permutation(cast).tolist()
    colours = random.choice(COLOURS, len(kinds)).tolist()
    actor, thing = kinds.index(cast[scene]), kinds.index(cast[-1])
    predicate = int(random.integers(len(VERB_OF_PREDICATE)))
    bystanders = [
        (first, _PREDICATES.index("near"), second)
        for first, second in random.permutation(len(kinds))[:4].reshape(2, 2)[: random.integers(3)]
    ]
    features = [looks[kind] + looks[colour] for kind, colour in zip(kinds, colours, strict=True)]
    corners = random.uniform(0, 0.6, (len(kinds), 2))
    example = Example(
        features=features + random.normal(0, 0.3, (len(kinds), _FEATURE_SIZE)),
        boxes=np.hstack([corners, corners + random.uniform(0.15, 0.4, corners.shape)]),
        labels=[_KINDS.index(kind) for kind in kinds],
        relations=random.permutation([(actor, predicate, thing), *bystanders]),
        scenes=random.dirichlet(1 + 20 * np.eye(len(ANIMALS_OF_SCENE))[scene]),
    )
    words = {
        "colour": colours[actor],
        "animal": kinds[actor],
        "verb": VERB_OF_PREDICATE[_PREDICATES[predicate]],
        "thing_colour": colours[thing],
        "thing": kinds[thing],
    }
    captions = tuple(template.format(**words) for template in _TEMPLATES)
    image = CaptionedImage(number, f"synthetic_{number:04}", split, captions)
    return ImageFeatures(image, example, size=None)
