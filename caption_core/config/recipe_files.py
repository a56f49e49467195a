"""Finds and reads recipes: Python files with a `get_config()`."""

import dataclasses
import json
import os
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.config.installed import program_of
from input_pipeline import UserError

_PACKAGED = Path(__file__).parents[1] / "recipes"
# A wheel holds the recipes inside this package; a checkout holds them beside it.
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "configs"
_ORIGIN = "_origin"  # an attribute of a config, beside its keys


@dataclasses.dataclass(frozen=True)
class _Origin:
    values: dict[str, Any]  # as the recipe left them
    earlier: dict[str, list[Any]]  # what earlier releases of the recipe had instead


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.py"))


def apply_recipe(
    config: ConfigDict, recipe: str | os.PathLike[str], own: Mapping[str, Callable[[], ConfigDict]]
) -> ConfigDict:
    """Set in `config` the keys that a recipe gives, which may be only those that it changes.

    `recipe` is a name from `own`, the name of a recipe that we ship, or a file's path.
    """
    given = own[str(recipe)]() if recipe in own else _run_file(recipe, [*own, *recipe_names()])
    values = settings.flatten(given)
    if values.get("family", config.family) != config.family:
        raise UserError(
            f"{recipe} is a recipe for {values['family']}, not for {config.family}. "
            f"Train it with {program_of(values['family'])}."
        )
    settings.assign(config, values)
    shipped = {} if recipe in own else json.loads((_FOLDER / "earlier.json").read_bytes())
    earlier = shipped.get(recipe) or earlier_values(given)
    vars(config)[_ORIGIN] = _Origin(settings.flatten(config), earlier)
    return config


def _run_file(recipe: str | os.PathLike[str], names: list[str]) -> ConfigDict:
    path = _FOLDER / f"{recipe}.py" if recipe in names else Path(recipe)
    if not path.is_file():
        raise UserError(
            f"There is no recipe or file {str(recipe)!r}. Give the path of a Python file with a "
            f"get_config(), or one of: {', '.join(names)}."
        )
    try:
        config = runpy.run_path(str(path))["get_config"]()
        settings.flatten(config)
    except Exception as error:  # the file is the user's program, and can fail in any way
        raise UserError(
            f"{path} must define a get_config() that returns a ConfigDict, but running it gave "
            f"{type(error).__name__}: {error}"
        ) from error
    return config


def override(config: ConfigDict, values: Mapping[str, Any]) -> None:
    """Set keys of a recipe's config. They count as given, even where the recipe agrees."""
    settings.assign(config, values)
    for key in values:
        getattr(config, _ORIGIN).values.pop(key, None)


def given_keys(config: ConfigDict, defaults: ConfigDict) -> set[str]:
    """The keys that the user has changed from the config's recipe, or else from the defaults."""
    origin = getattr(config, _ORIGIN, None)
    before = origin.values if origin else settings.flatten(defaults)
    return {key for key, value in settings.flatten(config).items() if value != before.get(key, ...)}


def earlier_values(config: ConfigDict) -> dict[str, list[Any]]:
    """What earlier releases of the config's recipe had, for the keys that the user left alone."""
    if not (origin := getattr(config, _ORIGIN, None)):
        return {}
    given = given_keys(config, config)
    return {key: values for key, values in origin.earlier.items() if key not in given}
