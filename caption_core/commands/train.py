"""Train through cross-entropy and REINFORCE, or resume; then score the validation split."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from caption_core.commands.families import add_family_flag
from input_pipeline import UserError
from input_pipeline.errors import log
from input_pipeline.hosts import add_host_flags, joined

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="PATH_OR_NAME", help="a recipe; not needed to resume a --workdir")
    add_family_flag(parser)
    add_override_flag(parser, "data.path=DATASET")
    add("--workdir", metavar="RUN", help="the run's folder (runs/<recipe>)")
    add("--encoder", metavar="DIR", help="a copy of the dataset's encoder, in place of a download")
    add_host_flags(parser)


def add_override_flag(parser: argparse.ArgumentParser, example: str) -> None:
    """For the help. `run_verb` reads these flags itself."""
    text = f"change a setting, as in --config.{example}"
    parser.add_argument("--config.KEY", dest="overrides", metavar="VALUE", help=text)


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.config.settings import assign_texts
    from caption_core.family import get_config
    from caption_core.runs.folder import RunFolder
    from caption_core.training.trainer import closing_text, train_and_evaluate

    if args.config:
        config = get_config(args.config, family=family)
    elif args.workdir and (earlier := RunFolder(args.workdir)).has_begun:
        config = earlier.config(family)
    else:
        raise UserError("Name a recipe with --config, or with --workdir a run that has begun.")
    assign_texts(config, args.overrides)
    workdir = args.workdir or Path("runs") / Path(args.config).stem
    with joined(args, share_accelerator=False) as hosts:
        if not hosts.is_lead:
            log.setLevel(logging.ERROR)
        _, evaluation = train_and_evaluate(
            config, workdir, family, args.callbacks, encoder=args.encoder
        )
        if hosts.is_lead:
            print(closing_text(evaluation))
