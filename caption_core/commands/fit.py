"""Take photos and captions to a trained model. Run it again to carry on, or to add photos."""

import argparse
import functools
from typing import TYPE_CHECKING

from caption_core.commands.train import OVERRIDE, parse_value
from input_pipeline.building.options import CaptionOptions, add_caption_flags
from input_pipeline.photos.options import PhotoOptions, add_photo_flags

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --photos FOLDER [--captions FILE] --workdir DIR [options]"
    add = parser.add_argument
    several = functools.partial(add, nargs="+", action="extend", default=[])
    several("--photos", required=True, metavar="PATH", help="folders, Parquet files or shards")
    several("--captions", metavar="FILE", help="unless they come with the photos")
    add("--workdir", required=True, metavar="DIR", help="for the model and all else that it makes")
    add("--config", metavar="NAME", help="a recipe (one that suits the number of captions)")
    add(
        OVERRIDE,
        dest="overrides",
        action="append",
        default=[],
        nargs=2,
        metavar=("", "VALUE"),
        help="change a setting, as in --config.seed=1",
    )
    add("--replace", action="store_true", help="take a new model even if it scores worse")
    add_photo_flags(parser)
    add_caption_flags(parser)


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.config import settings
    from caption_core.fitting.fit import Request, fit_and_evaluate

    def change(config: "ConfigDict") -> None:
        for key, text in args.overrides:
            settings.assign(config, {key: parse_value(key, text, settings.key_type(config, key))})

    request = Request(
        args.photos,
        args.captions,
        args.workdir,
        args.config,
        change,
        PhotoOptions.from_flags(args),
        CaptionOptions.from_flags(args),
        args.replace,
        args.callbacks,
    )
    evaluation, verdict = fit_and_evaluate(request, family)
    print(evaluation)
    print(verdict)
