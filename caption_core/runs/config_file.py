"""A run's config.json, which a user may have edited by hand."""

from typing import Any

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.family import Family
from input_pipeline import UserError
from input_pipeline.data.order import STAGES
from input_pipeline.errors import some_of
from input_pipeline.json_files import Location, check_format, read_json

FORMAT = "tcic-jax run"
VERSION = 1
_FIELDS = {"family": str, "dataset_fingerprint": str, "synthetic_data": bool, "config": dict}

# The keys that every run has stored, by section. Never add to these: an older run lacks a newer
# key, and takes its default. One of these can only be missing because it was deleted.
_STAGE_KEYS = """accumulation average batch_size beta2 clip_norm decay_epochs decay_rate epochs
    epsilon learning_rate schedule steps warmup weight_decay"""
_FIRST_KEYS = {
    "": "checkpoint_every dtype eval_every family init_from log_every parallelism patience seed",
    "data.": "buckets captions_per_image loader max_words path",
    "decode.": "batch_size beam_size length_penalty rl_length_penalty",
    **{f"{stage}.": _STAGE_KEYS for stage in STAGES},
    "rl.": f"{_STAGE_KEYS} baseline reward_end_token samples",
}
_FIRST_KEYS_OF_FAMILY = {
    "tcic": {
        "loss.": "alignment_weight label_smoothing reconstruction_weight",
        "model.": """activation_dropout attention_dropout decoder_layers dropout encoder_layers
            feed_forward graph_mask group_embeddings heads label_embeddings relation_ends
            relations themes width""",
    },
    "sfa": {
        "loss.": "first_head_weight label_smoothing",
        "model.": """attended_scenes attention_size concepts dropout embedding_size hidden_size
            mean_feature project_regions scene_temperature scenes""",
    },
}


def edited(path: Location, problem: object) -> UserError:
    return UserError(f"{path}: {problem}\nUndo the edit to that file, or restore it from a copy.")


def read_document(path: Location) -> dict[str, Any]:
    document = read_json(path)
    check_format(path, document, FORMAT, VERSION)
    for field, kind in _FIELDS.items():
        if not isinstance(document.get(field), kind):
            raise edited(path, f'"{field}" is missing, or is not of type {kind.__name__}.')
    return document


def model_record(config: ConfigDict) -> str:
    """The settings that the weights were trained for. Some, such as heads, change no shape."""
    model = settings.flatten(config.model, "model.")
    return " ".join(f"{key}={model[key]}" for key in sorted(model) if not key.endswith("dropout"))


def config_of(path: Location, document: dict[str, Any], family: Family) -> ConfigDict:
    values = settings.flatten(document["config"])
    sections = _FIRST_KEYS | _FIRST_KEYS_OF_FAMILY.get(family.name, {})
    keys = [section + name for section, names in sections.items() for name in names.split()]
    try:
        config = settings.assign(family.defaults(), values)
        if missing := [key for key in keys if key not in values]:
            raise UserError(f"it lacks {some_of(missing)}.")
        settings.check_config(config)
    except UserError as error:
        raise edited(path, error) from None
    now = model_record(config).split()
    if changed := [was for was in str(document.get("trained_as", "")).split() if was not in now]:
        raise edited(path, f"the weights were trained with {some_of(changed)}.")
    return config
