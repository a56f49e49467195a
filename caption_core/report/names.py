"""What a report calls an image's regions and relations."""

import collections

from input_pipeline import Example, Schema


def region_names(example: Example, schema: Schema) -> list[str]:
    """Their labels, numbered where one repeats."""
    if example.labels is None:
        return [f"region {n + 1}" for n in range(len(example.features))]
    labels = [schema.names["labels"][label] for label in example.labels.tolist()]
    total, so_far = collections.Counter(labels), collections.Counter[str]()
    names = []
    for label in labels:
        so_far[label] += 1
        names.append(f"{label} {so_far[label]}" if total[label] > 1 else label)
    return names


def relation_names(example: Example, schema: Schema) -> list[str]:
    regions, predicates = region_names(example, schema), schema.names["relations"]
    return [f"{regions[s]} · {predicates[p]} · {regions[o]}" for s, p, o in example.relations]


def scene_name(stored: str) -> str:
    """Places365 writes "airplane_cabin"."""
    return stored.replace("_", " ")
