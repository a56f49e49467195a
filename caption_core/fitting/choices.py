"""What the user has asked of `fit`, which holds for later fits in the same folder."""

import copy
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.config.recipe_files import given_keys, origin_of
from caption_core.family import Family, get_config
from input_pipeline import UserError
from input_pipeline.building.from_photos import SHAPING, SPLITTING, WORD_LISTS
from input_pipeline.building.options import CaptionOptions
from input_pipeline.errors import log, some_of
from input_pipeline.readers.sources import files_read

Recipe: TypeAlias = str | os.PathLike[str] | ConfigDict
Overrides: TypeAlias = Sequence[tuple[str, str]]  # each --config.KEY=VALUE
# The caption options by name, "settings" by key, "recipe" if the user has named one, and
# "captions": each file's path from the workdir, and its whole path.
Choices: TypeAlias = Mapping[str, Any]
# Not the encoding: a file that is saved again as UTF-8 would be misread under the old one.
_FLAGS = (
    *("image_column", "caption_column", "match_by", "sidecar_ending", "caption_per"),
    *("caption_separator", "shared_opening"),
)
_READING = (*_FLAGS, "read_before")


def captions_and_options(
    given: Sequence[str], options: CaptionOptions, earlier: Choices, workdir: Path
) -> tuple[Sequence[str], CaptionOptions]:
    """What is not given now is as it was. Other captions files are read afresh."""
    before = [
        str(near if (near := _whole(workdir / relative)).exists() else whole)  # if all moved
        for relative, whole in earlier.get("captions", ())
    ]
    is_same = not given or any(str(_whole(file)) in before for file in given)
    names = (*SHAPING, *WORD_LISTS, "facts", *_READING * is_same)
    unset = [name for name in names if getattr(options, name) in (None, ()) and name in earlier]
    flags = [f"--captions {some_of(before)}"] * bool(before and not given)
    flags += [f"--{n.replace('_', '-')} {earlier[n]}" for n in _FLAGS if n in unset and earlier[n]]
    if "facts" in unset and earlier["facts"]:
        flags.append(f"--facts {' '.join(earlier['facts'])}")
    if flags:
        log.info(f"As in the last fit: {' '.join(flags)}")
    options = dataclasses.replace(options, facts=()) if options.facts == ("none",) else options
    return given or before, dataclasses.replace(options, **{name: earlier[name] for name in unset})


def config_for(
    recipe: Recipe | None, default: str, overrides: Overrides, earlier: Choices, family: Family
) -> ConfigDict:
    """A `recipe` that is named now is meant whole, without the earlier settings."""
    if isinstance(recipe, ConfigDict):
        config = copy.deepcopy(recipe)
    elif recipe:
        config = get_config(recipe, family=family)
    else:
        config = get_config(earlier.get("recipe", default) or None, family=family)
        settings.assign(config, earlier.get("settings", {}))
    before = config.data.path
    settings.assign_texts(config, overrides)
    if config.data.path != before:
        raise UserError("fit makes its own dataset. Leave out data.path, or use train.")
    settings.check_config(config)
    return config


def reading_of(
    photos: Sequence[str], captions: Sequence[str], options: CaptionOptions, workdir: Path
) -> dict[str, Any]:
    paths = map(_whole, captions)
    whole = [str(path) for path in paths if path.is_file() or path.is_dir()]  # and no pipe
    return {name: getattr(options, name) for name in _READING} | {
        "captions": [[os.path.relpath(file, workdir), file] for file in whole],
        "read_before": files_read(captions or photos, options),
    }


def choices_of(options: CaptionOptions, config: ConfigDict, is_named: bool) -> dict[str, Any]:
    """`is_named` says that the user chose the recipe."""
    values, origin = settings.flatten(config), origin_of(config)
    choices = {name: getattr(options, name) for name in (*SHAPING, "facts")}
    for name in WORD_LISTS:
        choices[name] = (path := getattr(options, name)) and str(Path(path).expanduser().resolve())
    choices["settings"] = {key: values[key] for key in sorted(given_keys(config) - {"data.path"})}
    return choices | ({"recipe": origin.recipe if origin else ""} if is_named else {})


def lent_by(other: Choices, captions: Sequence[str]) -> dict[str, Any]:
    """What a new folder takes from the one that it is like: splits, facts, how it read these."""
    names = (*SPLITTING, "facts", *_READING * bool(captions))
    files = [[whole, whole] for _, whole in other.get("captions", ()) if captions]
    return {name: other[name] for name in names if name in other} | {"captions": files}


def _whole(path: str | Path) -> Path:
    """A link is not followed, as it may be pointed at a newer file."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def splits_alike(first: Choices, second: Choices) -> bool:
    return all((first.get(name) or 0) == (second.get(name) or 0) for name in SPLITTING)
