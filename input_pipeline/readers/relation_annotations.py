"""Relations that people labelled: VRD's annotations, and Visual Genome's relationships.json."""

import codecs
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ijson

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import as_text, describe, parse_json, read_text

VRD_TRAIN, VRD_TEST = "annotations_train.json", "annotations_test.json"
VISUAL_GENOME = "relationships.json"
_MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)
_ADVICE = f"Give VRD's {VRD_TRAIN} or Visual Genome's {VISUAL_GENOME}, as downloaded."


class Thing(NamedTuple):
    label: str
    box: tuple[float, ...]  # left, top, right, bottom


class Triplet(NamedTuple):
    subject: Thing
    predicate: str
    object: Thing


def read_annotations(path: Path) -> list[list[Triplet]]:
    """The triplets of each image that has some."""
    images = []
    for image, relations, convert in _entries(path):
        try:
            images.append([convert(relation) for relation in relations])
        except _MALFORMED as error:
            raise UserError(f"{path}, image {image}: {describe(error)}. {_ADVICE}") from None
    if not any(images):
        raise UserError(f"{path} holds no relations. {_ADVICE}")
    return [triplets for triplets in images if triplets]


def plain_name(name: object) -> str:
    """Visual Genome has "ON", "on" and "on " for one predicate."""
    return sys.intern(" ".join(as_text(name).lower().replace("_", " ").split()))


def _entries(path: Path) -> Iterator[tuple[object, Any, Callable[[Any], Triplet]]]:
    """Streamed, since Visual Genome's file would take several gigabytes as Python objects."""
    with path.open("rb") as file:
        head = file.read(512)
        file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
        try:
            if head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
                convert = _vrd_converter(path)
                for name, relations in ijson.kvitems(file, "", use_float=True):
                    yield name, relations, convert
            else:
                for image in ijson.items(file, "item", use_float=True):
                    yield image.get("image_id"), image["relationships"], _visual_genome_triplet
        except (ijson.JSONError, *_MALFORMED) as error:
            cause = describe(error).partition("\n")[0]
            raise UserError(f"{path} cannot be read as UTF-8 JSON ({cause}). {_ADVICE}") from None


def _vrd_converter(path: Path) -> Callable[[Any], Triplet]:
    labels, predicates = (_names(path.with_name(f"{n}.json")) for n in ("objects", "predicates"))

    def thing(end: Any) -> Thing:
        top, bottom, left, right = end["bbox"]
        return Thing(_name_at(labels, end["category"]), _box(left, top, right, bottom))

    return lambda relation: Triplet(
        thing(relation["subject"]),
        _name_at(predicates, relation["predicate"]),
        thing(relation["object"]),
    )


def _names(path: Path) -> list[str]:
    try:
        if not isinstance(names := parse_json(read_text(path, "utf-8")), list):
            raise ValueError("it is not a list")
        return [plain_name(name) for name in names]
    except (FileNotFoundError, ValueError) as error:
        raise UserError(
            f"{path} cannot be read ({error}). VRD's annotations need its objects.json and "
            "predicates.json beside them."
        ) from None


def _name_at(names: Sequence[str], number: object) -> str:
    if type(number) is not int or not 0 <= number < len(names):
        raise ValueError(f"{number!r:.40} is not a number from 0 to {len(names) - 1}")
    return names[number]


def _visual_genome_triplet(relation: Any) -> Triplet:
    def thing(end: Any) -> Thing:
        left, top, width, height = (float(end[key]) for key in "xywh")
        label = plain_name(end["name"] if "name" in end else end["names"][0])
        return Thing(label, _box(left, top, left + width, top + height))

    predicate = plain_name(relation["predicate"])
    return Triplet(thing(relation["subject"]), predicate, thing(relation["object"]))


def _box(*edges: Any) -> tuple[float, ...]:
    left, top, right, bottom = box = tuple(map(float, edges))
    if not (math.isfinite(sum(box)) and left <= right and top <= bottom):
        raise ValueError(f"the box with left, top, right, bottom {box} ends before it starts")
    return box
