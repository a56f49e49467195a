"""Brings the runs and exports of earlier releases up to date. Nothing else knows of those."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from input_pipeline.data.assets import Arrays, Assets

# To fetch of an export that has no checksums: it was a run's folder, with only its best weights.
FIRST_EXPORTS_FILES = ("*.json", "assets/*", "best/*")

# Each key that was added after the first release, with the value that runs without it behaved as.
_BEHAVED_AS = {
    "min_epoch_steps": 0,
    "matmul_precision": "",
    "word_vectors": False,
    "data.regions_per_image": 0,
    "model.word_prior": 0,
    "model.first_as_mean": False,
    "model.region_length": 0.0,
    "model.standardise_features": False,
    "model.balance_themes": False,
    "model.unit_scenes": False,
    "model.adapt_prompt": True,
    "loss.encoded_captions": 0,
    "xe.weight_decay_on": "all",
    "rl.weight_decay_on": "all",
    "xe.trial": 0.0,
    "rl.trial": 0.0,
    "rl.temperature": 1.0,
    "rl.advantage": "plain",
    "rl.candidates": "samples",
    "rl.reward.cider": None,
    "rl.reward.bleu4": 0.0,
    "rl.reward.length": 0.0,
    "decode.no_repeat_ngram_size": 0,
    "decode.min_words": 0,
    "decode.banned_words": [],
    "decode.as_written": False,
    "decode.consensus": 0,
    "decode.consensus_temperature": 1.0,
}


def upgrade_document(document: dict[str, Any]) -> dict[str, Any]:
    """config.json with all of today's entries. `upgrade` sees to the settings in it."""
    return {"program": "", "trained_as": "", "assets": {}} | document


def upgrade(stored: Mapping[str, Any], version: int, keys: Collection[str]) -> dict[str, Any]:
    """A run's settings by dotted key, for a family that has these `keys` today."""
    values = {key: value for key, value in _BEHAVED_AS.items() if key in keys} | dict(stored)
    if version == 1:  # its default loader needed TensorFlow, and gave the same batches
        values["data.loader"] = "numpy"
    return values


def upgrade_optimizer(arrays: Arrays) -> Arrays:
    """An average that has no ramp began with a window that grew more slowly, and goes on so."""
    has_average = any(name.startswith("average.") for name in arrays)
    return {"ramp": np.array(9, np.int32)} | arrays if has_average else arrays


def upgrade_facts(facts: dict[str, Any]) -> dict[str, Any]:
    """An export's scores.json, less the captions that it once quoted."""
    return {key: value for key, value in facts.items() if key != "examples"}


def may_be_private(assets: Assets, name: str) -> bool:
    """Whether habits.json or ngrams.npz is from before they left out one photo's phrases."""
    return "shareable" not in (assets.arrays if name.endswith(".npz") else assets.document)(name)
