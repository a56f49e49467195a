"""Finds and reads recipes: Python files with a `get_config()`."""

import os
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.config.installed import program_of
from input_pipeline import UserError

_PACKAGED = Path(__file__).parents[1] / "recipes"
# A wheel holds the recipes inside this package; a checkout holds them beside it.
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "configs"


class Origin(NamedTuple):
    """Where a config's values come from, but for those that were set afterwards."""

    recipe: str  # one that we ship, or "" for the family's defaults
    edits: list[str]  # the keys that a recipe of the user's own sets on top of that


class _Tracked(ConfigDict):
    """A config, or a section of one, that notes which keys are set, even to the value they had."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        vars(self).get("_inherited", set()).discard(key)


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.py"))


def family_of_recipe(recipe: str) -> str | None:
    """None for one that gives only the keys that it changes."""
    return settings.flatten(_run_file(recipe, recipe_names())).get("family")


def apply_recipe(
    config: ConfigDict,
    recipe: str | os.PathLike[str] | None,
    own: Mapping[str, Callable[[], ConfigDict]],
) -> ConfigDict:
    """`config` with the keys that a recipe gives, which may be only those that it changes.

    `recipe` is a name from `own`, the name of a recipe that we ship, or a file's path.
    """
    if recipe is None:
        return _tracked(config, Origin("", []))
    given = own[str(recipe)]() if recipe in own else _run_file(recipe, [*own, *recipe_names()])
    values = settings.flatten(given)
    if values.get("family", config.family) != config.family:
        raise UserError(
            f"{recipe} is a recipe for {values['family']}, not for {config.family}. "
            f"Train it with {program_of(values['family'])}."
        )
    settings.assign(config, values)
    if recipe in recipe_names() and recipe not in own:
        return _tracked(config, Origin(str(recipe), []))
    base = origin_of(given)
    return _tracked(config, Origin(base.recipe if base else "", sorted(given_keys(given))))


def _tracked(config: ConfigDict, origin: Origin | None = None) -> ConfigDict:
    fields = config.items(preserve_field_references=True)
    copy = _Tracked({k: _tracked(v) if isinstance(v, ConfigDict) else v for k, v in fields})
    copy.__dict__.update(_inherited=set(copy), _origin=origin)
    return copy.lock() if origin else copy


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


def origin_of(config: Mapping[str, Any]) -> Origin | None:
    """None for a config that is not from `get_config`, such as a run's own."""
    return getattr(config, "_origin", None)


def given_keys(config: Mapping[str, Any], prefix: str = "") -> set[str]:
    """The keys that the user has set, anywhere. Without an origin, that is all of them."""
    origin = origin_of(config)
    given = set(origin.edits if origin else ())
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            given |= given_keys(value, f"{prefix}{key}.")
        elif key not in getattr(config, "_inherited", ()):
            given.add(prefix + key)
    return given
