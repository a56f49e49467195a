"""Finds and reads recipes: Python files with a `get_config()`."""

import os
import runpy
from pathlib import Path

from ml_collections import ConfigDict

from caption_core.config import settings
from input_pipeline import UserError

_PACKAGED = Path(__file__).parents[1] / "recipes"
# A wheel holds the recipes inside this package; a checkout holds them beside it.
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "configs"
_RECIPE_VALUES = "_recipe_values"


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.py"))


def apply_recipe(config: ConfigDict, recipe: str | os.PathLike[str]) -> ConfigDict:
    """Set in `config` the keys that a recipe gives, which may be only those that it changes."""
    path = _FOLDER / f"{recipe}.py" if recipe in recipe_names() else Path(recipe)
    if not path.is_file():
        raise UserError(
            f"There is no recipe or file {str(recipe)!r}. Give the path of a Python file with a "
            f"get_config(), or one of: {', '.join(recipe_names())}."
        )
    try:
        values = settings.flatten(runpy.run_path(str(path))["get_config"]())
    except Exception as error:  # the file is the user's program, and can fail in any way
        raise UserError(
            f"{path} must define a get_config() that returns a ConfigDict, but running it gave "
            f"{type(error).__name__}: {error}"
        ) from error
    if values.get("family", config.family) != config.family:
        raise UserError(
            f"{recipe} is a recipe for {values['family']}, not for {config.family}. "
            f"Use {values['family']}_jax to train it."
        )
    settings.assign(config, values)
    vars(config)[_RECIPE_VALUES] = settings.flatten(config)  # beside the keys, not among them
    return config


def given_keys(config: ConfigDict, defaults: ConfigDict) -> set[str]:
    """The keys that the user has changed from the config's recipe, or else from the defaults."""
    before = getattr(config, _RECIPE_VALUES, None) or settings.flatten(defaults)
    return {key for key, value in settings.flatten(config).items() if value != before.get(key)}
