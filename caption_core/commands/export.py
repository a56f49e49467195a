"""Write a small folder with a run's best weights, all that captioning needs, and a model card."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", required=True, metavar="RUN")
    add("--out", required=True, metavar="DIR", help="a new folder")
    add("--stage", choices=["xe", "rl"], help="that stage's best weights, not the best of either")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.runs.export import export
    from caption_core.runs.folder import fetched

    best = export(fetched(args.workdir), args.out, args.stage, family)
    size = sum(file.stat().st_size for file in Path(args.out).expanduser().iterdir())
    print(
        f"{args.out}: the weights of {best.stage} step {best.step:,}; {size / 1e6:,.1f} MB in all"
    )
