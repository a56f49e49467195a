"""What a report calls an image's regions and relations."""

import collections

from input_pipeline import Example, Schema


def region_names(example: Example, schema: Schema) -> list[str]:
    """Each region's label, numbered where it repeats: "dog 2", or "cluster 7 (2)"."""
    if example.labels is None:
        return [f"region {n + 1}" for n in range(len(example.features))]
    labels = [schema.names["labels"][label] for label in example.labels.tolist()]
    total, so_far = collections.Counter(labels), collections.Counter[str]()
    names = []
    for label in labels:
        so_far[label] += 1
        number = f"({so_far[label]})" if label[-1:].isdigit() else so_far[label]
        names.append(f"{label} {number}" if total[label] > 1 else label)
    return names


def relation_names(example: Example, schema: Schema) -> list[str]:
    """Each relation as "subject · predicate · object"."""
    regions, predicates = region_names(example, schema), schema.names["relations"]
    return [f"{regions[s]} · {predicates[p]} · {regions[o]}" for s, p, o in example.relations]


def scene_name(stored: str) -> str:
    """A stored name as people write it: Places365's "airplane_cabin" is "airplane cabin"."""
    return stored.replace("_", " ")
