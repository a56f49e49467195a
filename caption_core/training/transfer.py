"""`init_from`: start from another run's weights, perhaps on another dataset."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from caption_core.family import Family
from caption_core.modeling.standardising import MEAN
from caption_core.runs.checkpoints import Arrays
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, Schema, UserError
from input_pipeline.data.order import captioned_images
from input_pipeline.errors import log, some_of


def count_true_epochs(config: ConfigDict, dataset: Dataset) -> None:
    """New weights need `min_epoch_steps`. Trained ones would only learn a few images by heart."""
    if len(captioned_images(dataset, "train")) < config.min_epoch_steps * config.xe.batch_size:
        log.info("init_from: each epoch is one pass over the images (min_epoch_steps=0)")
        config.eval_every = config.eval_every or config.min_epoch_steps
        config.min_epoch_steps = 0


def keep_what_weights_expect(config: ConfigDict, family: Family, given: Collection[str]) -> None:
    """Settings that cannot be added to trained weights, or taken away, unless they are `given`."""
    for name in ("word_prior", "adapt_prompt"):
        if name in config.model and f"model.{name}" not in given:
            config.model[name] = RunFolder(config.init_from).config(family).model[name]


def transfer_weights(
    fresh: Arrays,
    schema: Schema,
    source: Arrays,
    source_schema: Schema,
    named_axes: Mapping[str, tuple[str, int]],
) -> Arrays:
    """`fresh`, with all that `source` can give. Words, labels and the like match by name."""
    made_by = [_extractor(each.sources["features"]) for each in (source_schema, schema)]
    if made_by[0] != made_by[1]:
        raise UserError(
            f"init_from: that run read features from {source_schema.sources['features']}, and "
            f"these are from {schema.sources['features']}, so its weights would misread them. "
            "Extract these images as its own were, or leave init_from out."
        )
    if source_schema.feature_scale.factor != schema.feature_scale.factor:
        raise UserError(
            "init_from: these features are stored at another scale than that run's, so its weights "
            "would misread them. Prepare the dataset with --like that run."
        )
    if source_schema.facts and schema.facts.names != source_schema.facts.names:
        raise UserError(
            f"init_from: that run learnt with --facts {' '.join(source_schema.facts.names)}. Give "
            "the dataset the same, in that order."
        )
    if made_by[0] is None:
        log.info("init_from: the features' files do not name their extractor. It must be the same.")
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
    return weights


def _extractor(source: Any) -> Any:
    """What gives features their meaning. A pretrained model is its digest, wherever it lay."""
    if not isinstance(source, Mapping):
        return source
    incidental = ("version", "clusters", "objects")
    parts = {key: _extractor(value) for key, value in source.items() if key not in incidental}
    return source.get("sha256", "").partition("+")[0] or parts  # older digests end there


def _names(schema: Schema, field: str) -> Sequence[str]:
    return schema.vocabulary.known_words if field == "words" else schema.identities(field)


def _shared_rows(ours: Sequence[str], theirs: Sequence[str]) -> tuple[list[int], list[int]]:
    if ours == theirs:  # a name may repeat, as in some detectors' label lists
        return list(range(len(ours))), list(range(len(ours)))
    their_row = {name: row for row, name in enumerate(theirs)}
    shared = [row for row, name in enumerate(ours) if name in their_row]
    return shared, [their_row[ours[row]] for row in shared]
