"""Take photos and captions to a trained model. Run it again to carry on, or to add photos."""

import argparse
import functools
from typing import TYPE_CHECKING

from caption_core.commands.families import add_family_flag
from caption_core.commands.train import add_override_flag
from input_pipeline.building.options import CaptionOptions, add_caption_flags
from input_pipeline.hosts import add_host_flags, joined
from input_pipeline.photos.options import PhotoOptions, add_photo_flags

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --photos FOLDER [--captions FILE] --workdir DIR [options]"
    add = parser.add_argument
    several = functools.partial(add, nargs="+", action="extend", default=[])
    several("--photos", required=True, metavar="PATH", help="folders, Parquet files or shards")
    several("--captions", metavar="FILE", help="unless they come with the photos")
    add("--workdir", required=True, metavar="DIR", help="for the model and all else that it makes")
    add("--config", metavar="NAME", help="a recipe (one that suits the number of captions)")
    add_family_flag(parser)
    add_override_flag(parser, "seed=1")
    add("--replace", action="store_true", help="take a new model even if it is worse")
    add("--drop-gone", action="store_true", help="go on without many of the last fit's photos")
    add_photo_flags(parser)
    add_caption_flags(parser)
    add_host_flags(parser)


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.fitting.phases import FitRequest, fit_and_evaluate

    request = FitRequest(
        args.photos,
        args.captions,
        args.workdir,
        args.config,
        args.overrides,
        PhotoOptions.from_flags(args),
        CaptionOptions.from_flags(args),
        args.replace,
        args.drop_gone,
        args.callbacks,
    )
    with joined(args) as hosts:
        outcome = fit_and_evaluate(request, family, hosts)
        if hosts.is_lead:
            print(outcome)
