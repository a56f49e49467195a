"""Brings the settings that an earlier release stored up to date. Nothing else knows of those."""

from collections.abc import Collection, Mapping
from typing import Any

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
    "loss.encoded_captions": 0,
    "xe.weight_decay_on": "all",
    "rl.weight_decay_on": "all",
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


def upgrade(stored: Mapping[str, Any], version: int, keys: Collection[str]) -> dict[str, Any]:
    """A run's settings by dotted key, for a family that has these `keys` today."""
    values = {key: value for key, value in _BEHAVED_AS.items() if key in keys} | dict(stored)
    if version == 1:  # its default loader needed TensorFlow, and gave the same batches
        values["data.loader"] = "numpy"
    return values
