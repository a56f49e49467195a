"""Which family a command is about, where its program does not say."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from caption_core.config.installed import family_names
from input_pipeline import UserError

if TYPE_CHECKING:
    from caption_core.family import Family

_TO_TRAIN, _UNTRAINED = "tcic", "vlm"


def add_family_flag(parser: argparse.ArgumentParser) -> None:
    text = f"the kind of model (the folder's, the recipe's, or {_TO_TRAIN})"
    parser.add_argument("--family", choices=family_names(), help=text)


def family_for(args: argparse.Namespace) -> "Family":
    from caption_core.config.recipe_files import family_of_recipe
    from caption_core.family import installed_family
    from caption_core.runs.folder import RunFolder, fetched

    name, program = _UNTRAINED, ""
    if args.verb in ("fit", "train"):
        asked = args.family or (args.config and family_of_recipe(args.config))
        if not asked and args.workdir and (run := RunFolder(args.workdir)).has_begun:
            asked = run.document()["family"]
        name = asked or _TO_TRAIN
    elif places := vars(args).get("runs") or args.workdir:
        document = fetched(places if isinstance(places, str | Path) else places[0]).document()
        name, program = document["family"], document["program"]
    if family := installed_family(name):
        return family
    raise UserError(
        f"No installed package declares the family {name}. Use "
        f"{program or 'the program that defines it'} in place of tcic-jax."
    )
