"""Write a small folder with a run's best weights, all that captioning needs, and a model card."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from caption_core.commands import flags
from input_pipeline import UserError

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_decoding_flags(parser)
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="a new folder")
    add("--license", metavar="ID", help="of your weights, for the card, such as cc-by-4.0")
    add("--data", metavar="DATASET", help="where an earlier release's run has its dataset now")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.runs.export import export

    if not args.workdir:
        raise UserError("Name the run to export with --workdir.")
    if len(args.workdir) > 1:
        raise UserError("An export holds one model. Export each run of an ensemble by itself.")
    # Decoding that the model cannot follow is refused now, and not where it is used.
    captioner, constraints = flags.captioner_of(args, family), flags.constraint_options(args)
    captioner.decoding(args.beam_size, args.length_penalty)
    captioner.constraints(**constraints)
    decode = flags.given(args, ["beam_size", "consensus", "length_penalty", *constraints])
    if args.length_penalty is not None:
        decode["rl_length_penalty"] = args.length_penalty

    export(captioner.stored, args.out, decode, data=args.data, licence=args.license)
    best = captioner.stored.best
    size = sum(file.stat().st_size for file in Path(args.out).expanduser().iterdir())
    print(
        f"{args.out}: the weights of {best.stage} step {best.step:,}; {size / 1e6:,.1f} MB in all"
    )
