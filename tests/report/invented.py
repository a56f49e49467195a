"""Reports with random attention, which need no model. They try layouts and languages."""

import json
from types import SimpleNamespace

import h5py
import numpy as np
import regex
from PIL import Image

from caption_core.introspection.findings import (
    Attention,
    Favourite,
    Findings,
    ImageFindings,
    Reading,
    Theme,
)
from caption_core.report.contents import Contents, ShownImage, ShownRun
from caption_core.report.names import region_names, relation_names
from caption_core.report.report import Report
from input_pipeline import Example
from input_pipeline.photos.objects import LABELS as KINDS
from input_pipeline.relations.spatial import PREDICATES, spatial_relations

LABELS = ("dog", "baseball glove", "cluster 12", "Donaudampfschifffahrtsgesellschaft")
SCENES = ("beach", "underwater/ocean deep", "apartment building/outdoor", "no scene")
ENGLISH = "a little girl in a pink dress is climbing into a wooden cabin by the water"
CHINESE = "一只黑色的狗在草地上跑"
ARABIC = "كلب أسود يركض على العشب في New York اليوم"
LONG = " ".join(["the cardiomediastinal silhouette is within normal limits for size ."] * 10)


def reading_of(caption, groups, random, competing):
    spellings = list(caption) if caption == CHINESE else regex.findall(r"[^\s,.]+| \K\.", caption)
    words = [word.lower() for word in spellings]
    weights = [random.gamma(0.2, size=(len(words), len(names))) + 1e-6 for *_, names in groups]
    totals = [each.sum(axis=1, keepdims=True) for each in weights]
    attention = [
        Attention(*group, each / (sum(totals) if competing else total))
        for group, each, total in zip(groups, weights, totals, strict=True)
    ]
    chances = -np.sort(-random.dirichlet(np.ones(5), len(words)))
    candidates = [[word, *sorted(set(words) - {word})[:4]] for word in words]
    return Reading(caption, words, spellings, chances[:, 0], candidates, chances, attention)


def report_of(cases, labels=LABELS, families=("tcic", "sfa")):
    """Each case is a ShownImage, its Example and its caption."""
    random = np.random.default_rng(0)
    schema = SimpleNamespace(names={"labels": labels, "relations": PREDICATES}, sources={})

    def tcic(example, caption):
        groups = [("Objects", "regions", region_names(example, schema))]
        if example.relations is not None:
            groups.append(("Relations", "relations", relation_names(example, schema)))
        groups.append(("Themes", "items", [f"theme {n + 1}" for n in range(16)]))
        return ImageFindings(reading_of(caption, groups, random, competing=True))

    def sfa(example, caption):
        groups = [("Regions", "regions", region_names(example, schema))]
        groups.append(("Concepts", "items", sorted(set(ENGLISH.split()))[:10]))
        texts = [caption, caption, *[caption.replace(" in ", " outside ")] * 2]
        own, *others = (reading_of(text, groups, random, competing=False) for text in texts)
        scenes = list(zip(SCENES[:3], (0.6, 0.3, 0.1), strict=True))
        return ImageFindings(own, scenes, list(zip(SCENES[1:], others, strict=True)))

    favourites = [Favourite(label, 3 - n / 2, 10) for n, label in enumerate(labels[-4:])]
    themes = {"tcic": [Theme(f"theme {n}", favourites, favourites) for n in (1, 2, 3)]}
    images, examples, captions = zip(*cases, strict=True)
    runs = []
    for family in families:
        found = list(map({"tcic": tcic, "sfa": sfa}[family], examples, captions))
        findings = Findings(found, themes.get(family, ()), "Invented." * (family in themes))
        scores = random.random(len(cases)).tolist()
        runs.append(ShownRun(family, family, "random weights", schema, examples, scores, findings))
    return Report(Contents("synthetic val image", len(cases), images, runs))


def example_of(boxes, labels=None):
    return Example(np.zeros((len(boxes), 1)), boxes, labels, spatial_relations(boxes))


def grid(side):
    corners = np.array([(x, y) for y in range(side) for x in range(side)])
    return np.hstack([corners, corners + 1]) / side


def extracted(image):
    """A case as `extract` cuts it, with its labels: the whole, a grid, and three objects."""
    objects = np.array([[0, 0, 0.4, 0.4], [0, 0.5, 0.4, 1], [0.6, 0.5, 1, 1]])
    boxes = np.vstack([[0, 0, 1, 1], grid(7), objects])
    # In PREDICATES, 5 is "above", 6 "below" and 4 "right of".
    relations = np.array([[50, 5, 51], [51, 6, 50], [52, 4, 51]])
    example = Example(np.zeros((53, 1)), boxes, np.array([0, *[1] * 49, 3, 2, 2]), relations)
    return [(image, example, ENGLISH)], (*KINDS, "dog")


def awkward_cases(folder, photo=None):
    """One image for each thing that is hard to lay out, named for it."""
    random = np.random.default_rng(0)
    photo = photo or Image.radial_gradient("L").resize((640, 480)).convert("RGB")
    boxes = np.sort(random.random((12, 2, 2)), axis=1).reshape(-1, 4)
    usual = example_of(boxes, random.integers(0, 3, 12))
    corner = example_of(np.tile([0.96, 0.97, 1, 1], (6, 1)), np.arange(6) % 4)
    chain = np.array([(n, n % 7, (n + 1) % 36) for n in range(36)])
    cases = {
        "usual": (usual, ENGLISH, (640, 480)),
        "wide": (usual, ENGLISH, (640, 80)),
        "tall": (usual, ENGLISH, (80, 480)),
        "no photo": (usual, ENGLISH, None),
        "no boxes": (Example(np.zeros((5, 1))), ENGLISH, (640, 480)),
        "corner": (corner, ENGLISH, (640, 480)),
        "grid": (example_of(grid(7)), ENGLISH, (480, 480)),
        "grid with no photo": (example_of(grid(4)), ENGLISH, None),
        "ring": (Example(np.zeros((36, 1)), grid(6), np.arange(36) % 3, chain), ENGLISH, None),
        "long": (usual, LONG, (640, 480)),
        "chinese": (usual, CHINESE, (640, 480)),
        "arabic": (usual, ARABIC, (640, 480)),
    }
    for name, (example, caption, size) in cases.items():
        path = size and folder / f"{name}.jpg"
        if size:
            photo.crop((0, 0, *size)).save(path)
        yield ShownImage(name, [caption] * 2, path, 4 / 3), example, caption


def flickr8k_report(folder, count):
    """Real photos, boxes and labels, with each image's first reference as its caption."""
    entries = json.loads((folder / "dataset_flickr8k.json").read_text())["images"]
    cases = []
    with h5py.File(folder / "features.h5") as file:
        for entry in [entry for entry in entries if entry["split"] == "val"][:count]:
            name, references = entry["filename"], [each["raw"] for each in entry["sentences"]]
            stem = name.removesuffix(".jpg")
            example = example_of(file[f"{stem}_boxes"][()] / 224, file[f"{stem}_labels"][()])
            caption = " ".join(references[0].lower().split()[:16])
            cases.append(
                (ShownImage(name, references, folder / "photos" / name, 1), example, caption)
            )
        return report_of(cases, list(file.attrs["label_names"]))
