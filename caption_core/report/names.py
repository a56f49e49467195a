"""What a report calls an image's regions and relations, and which of them it singles out."""

import collections
import re
from typing import NamedTuple

import numpy as np

from caption_core.introspection.findings import Attention
from input_pipeline import Example, Schema

WHOLE = "whole photo"
# Labels that say how a region was cut or grouped, and not what it shows.
_NO_NAME = re.compile(r"(whole )?image|grid cell|quadrant|unnamed object|(region cluster )?\d+")
_CONVERSES = {"right of": "left of", "below": "above", "covers": "inside", "overlaps": "overlaps"}
_THE_REST = {"regions": "unnamed parts", "relations": "among unnamed parts"}
# To stand out, a region needs this share of a word's attention, and this many even shares.
_LEAST_SHARE, _EVEN_SHARES = 0.2, 1.5


class Fact(NamedTuple):
    subject: int
    predicate: str
    object: int
    relations: list[int]  # those that state it, in either direction


def is_name(label: str) -> bool:
    return not _NO_NAME.fullmatch(label)


def region_names(example: Example, schema: Schema) -> list[str]:
    """Each region's label, as in "dog?" or "dog 2?". It is empty for a region with no name."""
    if example.labels is None:
        return [""] * len(example.features)
    labels = [schema.names["labels"][label] for label in example.labels.tolist()]
    # Only made-up data knows its objects. A photo's labels are some model's guesses.
    doubt = "" if "synthetic" in str(schema.sources.get("labels")) else "?"
    total, so_far = collections.Counter(labels), collections.Counter[str]()
    names = []
    for label in labels:
        so_far[label] += 1
        number = f" ({so_far[label]})" if label[-1:].isdigit() else f" {so_far[label]}"
        names.append(label + number * (total[label] > 1) + doubt if is_name(label) else "")
    return [WHOLE, *names[1:]] if labels[0] in ("image", "whole image") else names


def relation_names(example: Example, schema: Schema) -> list[str]:
    """Each relation as "subject · predicate · object". It is empty if neither end has a name."""
    regions, predicates = region_names(example, schema), schema.names["relations"]
    return [
        f"{regions[s] or 'a part'} · {predicates[p]} · {regions[o] or 'a part'}"
        * bool(regions[s] or regions[o])
        for s, p, o in example.relations
    ]


def facts_of(example: Example, schema: Schema) -> list[Fact]:
    """The relations, of which "a above b" and "b below a" are one."""
    facts: dict[tuple[int, str, int], Fact] = {}
    for index, (subject, number, object_) in enumerate(example.relations.tolist()):
        predicate = schema.names["relations"][number]
        key = (subject, predicate, object_)
        if predicate in _CONVERSES and (predicate != "overlaps" or subject > object_):
            key = (object_, _CONVERSES[predicate], subject)
        facts.setdefault(key, Fact(subject, predicate, object_, [])).relations.append(index)
    return list(facts.values())


def listed(group: Attention, example: Example, schema: Schema) -> tuple[Attention, list[list[int]]]:
    """A group as a reader gets it, and each item's regions. All that has no name is one item."""
    if group.over == "items":
        return group, [[] for _ in group.names]
    rows = [([n], [n]) for n in range(len(group.names))]
    if group.over == "relations":
        rows = [(fact.relations, [fact.subject, fact.object]) for fact in facts_of(example, schema)]
    rows = [(items, regions) for items, regions in rows if group.names[items[0]]]
    names = [group.names[items[0]] for items, _ in rows]
    if rest := [n for n, name in enumerate(group.names) if not name]:
        rows, names = [*rows, (rest, [])], [*names, _THE_REST[group.over]]
    weights = np.zeros((len(group.weights), len(rows)))
    for row, (items, _) in enumerate(rows):
        weights[:, row] = group.weights[:, items].sum(axis=1)
    return group._replace(names=names, weights=weights), [regions for _, regions in rows]


def standing_out(weights: np.ndarray) -> list[int]:
    """The regions that deserve a box, by one word's weights, from the heaviest."""
    least = max(_LEAST_SHARE, _EVEN_SHARES * weights.sum() / (len(weights) + 0.5))
    return [region for region in np.argsort(-weights).tolist() if weights[region] >= least]


def scene_name(stored: str) -> str:
    """A stored name as people write it: Places365's "airplane_cabin" is "airplane cabin"."""
    return stored.replace("_", " ")
