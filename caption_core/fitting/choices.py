"""What the user has asked of `fit`, which holds for later fits in the same folder."""

import copy
import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.config.recipe_files import given_keys, origin_of
from caption_core.family import Family, get_config
from input_pipeline import UserError
from input_pipeline.building.from_photos import SHAPING, SPLITTING, WORD_LISTS
from input_pipeline.building.options import CaptionOptions

Recipe: TypeAlias = str | os.PathLike[str] | ConfigDict
Change: TypeAlias = Callable[[ConfigDict], object]  # puts the user's settings into a config
# The caption options by name, "settings" by key, and "recipe" if the user has named one.
Choices: TypeAlias = Mapping[str, Any]


def caption_options(given: CaptionOptions, earlier: Choices) -> CaptionOptions:
    unset = [name for name in (*SHAPING, *WORD_LISTS) if getattr(given, name) is None]
    return dataclasses.replace(given, **{name: earlier[name] for name in unset if name in earlier})


def config_for(
    recipe: Recipe | None, default: str, change: Change, earlier: Choices, family: Family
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
    change(config)
    if config.data.path != before:
        raise UserError("fit makes its own dataset. Leave out data.path, or use train.")
    settings.check_config(config)
    return config


def choices_of(options: CaptionOptions, config: ConfigDict, is_named: bool) -> dict[str, Any]:
    """`is_named` says that the user chose the recipe."""
    values, origin = settings.flatten(config), origin_of(config)
    choices = {name: getattr(options, name) for name in SHAPING}
    for name in WORD_LISTS:
        choices[name] = (path := getattr(options, name)) and str(Path(path).expanduser().resolve())
    choices["settings"] = {key: values[key] for key in sorted(given_keys(config) - {"data.path"})}
    return choices | ({"recipe": origin.recipe if origin else ""} if is_named else {})


def splits_alike(first: Choices, second: Choices) -> bool:
    return all((first.get(name) or 0) == (second.get(name) or 0) for name in SPLITTING)
