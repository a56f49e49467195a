"""`init_from`: start from another run's weights, perhaps on another dataset."""

from collections.abc import Mapping, Sequence

import numpy as np

from caption_core.modeling.standardising import MEAN
from caption_core.runs.checkpoints import Arrays
from input_pipeline import Schema, UserError
from input_pipeline.errors import log, some_of


def transfer_weights(
    fresh: Arrays,
    schema: Schema,
    source: Arrays,
    source_schema: Schema,
    named_axes: Mapping[str, tuple[str, int]],
) -> Arrays:
    """`fresh`, with all that `source` can give. Words, labels and the like match by name."""
    if MEAN in source and MEAN not in fresh:
        raise UserError(
            "init_from: that run's weights expect standardised features. "
            "Set model.standardise_features=true."
        )
    if MEAN in fresh and MEAN not in source:  # fresh statistics are 0 and 1
        log.info("init_from: that run read its features as they are, so this one does too.")
    weights, new, matches = dict(fresh), [], {}
    for name, array in fresh.items():
        if name not in source:
            new.append(name)
            continue
        ours, theirs = np.array(array), source[name]
        rows: tuple = (slice(None), slice(None))
        axis = 0
        if name in named_axes:
            field, axis = named_axes[name]
            names = _names(schema, field)
            rows = _shared_rows(names, _names(source_schema, field))
            matches[field] = f"{field}: {len(rows[0]):,} matched, {len(names) - len(rows[0]):,} new"
        target, values = ours.swapaxes(0, axis), theirs.swapaxes(0, axis)[rows[1]]
        if target[rows[0]].shape != values.shape:
            raise UserError(
                f"init_from: {name} has shape {theirs.shape} there and {ours.shape} here. "
                "Use that run's model settings, and features of the same width."
            )
        target[rows[0]] = values
        weights[name] = ours

    report = [f"loaded {len(fresh) - len(new)} of {len(fresh)} arrays", *matches.values()]
    if new:
        report.append(f"new: {some_of(new)}")
    if unused := sorted(source.keys() - fresh.keys()):
        report.append(f"not used: {some_of(unused)}")
    log.info("init_from: " + "; ".join(report))
    if schema.sources["features"] != source_schema.sources["features"]:
        log.warning("init_from: that run's features came from another extractor than these.")
    return weights


def _names(schema: Schema, field: str) -> Sequence[str]:
    return schema.vocabulary.known_words if field == "words" else schema.names[field]


def _shared_rows(ours: Sequence[str], theirs: Sequence[str]) -> tuple[list[int], list[int]]:
    if ours == theirs:  # a name may repeat, as in some detectors' label lists
        return list(range(len(ours))), list(range(len(ours)))
    their_row = {name: row for row, name in enumerate(theirs)}
    shared = [row for row, name in enumerate(ours) if name in their_row]
    return shared, [their_row[ours[row]] for row in shared]
