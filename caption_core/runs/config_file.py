"""A run's config.json, which a user may have edited by hand."""

from collections.abc import Collection
from typing import Any

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.config.installed import entry_point_of, program_of
from caption_core.family import Family
from caption_core.runs.upgrade import upgrade, upgrade_document
from input_pipeline import UserError
from input_pipeline.errors import some_of
from input_pipeline.json_files import Location, check_format, read_json

NAME = "config.json"
FORMAT = "tcic-jax run"
VERSION = 2
_FIELDS = {"family": str, "dataset_fingerprint": str, "synthetic_data": bool, "config": dict}


def edited(path: Location, problem: object) -> UserError:
    return UserError(f"{path}: {problem}\nUndo the edit to that file, or restore it from a copy.")


def read_document(path: Location) -> dict[str, Any]:
    document = read_json(path)
    check_format(path, document, FORMAT, VERSION)
    for field, kind in _FIELDS.items():
        if not isinstance(document.get(field), kind):
            raise edited(path, f'"{field}" is missing, or is not of type {kind.__name__}.')
    return upgrade_document(document)


def document_of(
    family: Family, config: ConfigDict, fingerprint: str, synthetic: bool
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "family": family.name,
        "program": family.program,
        "dataset_fingerprint": fingerprint,
        "synthetic_data": synthetic,
        "trained_as": model_record(config),
        "config": config.to_dict(),
    }


def model_record(config: ConfigDict) -> str:
    """The settings that the weights were trained for. Some, such as heads, change no shape."""
    model = settings.flatten(config.model, "model.")
    return " ".join(f"{key}={model[key]}" for key in sorted(model) if not key.endswith("dropout"))


def config_of(path: Location, document: dict[str, Any], family: Family | None) -> ConfigDict:
    """The run's full config; without its family, the keys that all families share."""
    if family and document["family"] != family.name:
        raise UserError(
            f"{path.parent} is a run of {document['family']}, not of {family.name}. "
            f"Use {program_of(document['family'], str(document['program']))}, or pass its "
            "family= in Python."
        )
    config = family.defaults() if family else settings.base_config(document["family"], {}, {})
    keys = settings.flatten(config)
    values = upgrade(settings.flatten(document["config"]), document["version"], keys)
    try:
        settings.assign(config, {k: v for k, v in values.items() if family or k in keys})
        if missing := [key for key in _our_keys(document["family"], keys) if key not in values]:
            raise UserError(f"it lacks {some_of(missing)}.")
        settings.check_config(config)
    except UserError as error:
        raise edited(path, error) from None
    now, before = model_record(config).split(), str(document["trained_as"]).split()
    if family and (changed := [was for was in before if was not in now]):
        raise edited(path, f"the weights were trained with {some_of(changed)}.")
    return config


def _our_keys(family: str, keys: Collection[str]) -> list[str]:
    """Those that `upgrade` answers for. A key that someone else's family adds takes its default."""
    entry = entry_point_of(family)
    is_ours = entry and entry.dist and entry.dist.name == "tcic-jax"
    ours = entry.load().defaults() if entry and is_ours else settings.base_config(family, {}, {})
    return [key for key in settings.flatten(ours) if key in keys]
