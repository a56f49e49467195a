"""Run the ablations and sweeps of both papers on a dataset. The same command again resumes."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.ablations.studies import FAMILY_OF_STUDY
from input_pipeline.errors import command_line
from input_pipeline.process import tune_process

_OVERRIDE = re.compile(r"--(config|tcic|sfa)\.([^=]+)=(.*)", re.DOTALL)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.ablations",
        description=__doc__,
        epilog="--config.KEY=VALUE changes a setting in every row, as in --config.xe.epochs=2. "
        "--tcic.KEY=VALUE and --sfa.KEY=VALUE do so for one family.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--data", required=True, type=Path, metavar="DATASET", help="a folder that prepare wrote")
    add("--out", required=True, type=Path, metavar="DIR", help="for the runs, tables and plots")
    studies = list(FAMILY_OF_STUDY)
    add("--studies", nargs="+", choices=studies, default=studies, help="(all four)")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="N", help="(0 1 2)")
    ends = "more seeds, for a table's baseline and full model alone"
    add("--end-seeds", nargs="+", type=int, default=[], metavar="N", help=ends)
    for family in ("tcic", "sfa"):
        recipe = f"{family}_flickr8k"
        add(f"--{family}-recipe", default=recipe, metavar="PATH_OR_NAME", help=f"({recipe})")
    swept = "the values to sweep: %(default)s"
    add("--themes", nargs="+", type=int, default=[8, 16, 24, 32, 40], metavar="N", help=swept)
    gammas = [0.0, 0.1, 0.3, 0.5, 0.7, 0.9]
    add("--gammas", nargs="+", type=float, default=gammas, metavar="X", help=swept)
    add("--split", choices=["val", "test"], default="val", help="the one to score (val)")
    add("--official", action="store_true", help="use Java's tokenizer, and add METEOR and SPICE")

    words = list(sys.argv[1:] if argv is None else argv)
    args = parser.parse_args([word for word in words if not _OVERRIDE.fullmatch(word)])
    args.overrides = [found.groups() for found in map(_OVERRIDE.fullmatch, words) if found]
    with command_line():
        from benchmarks.ablations.experiment import Experiment  # here, as it imports JAX

        tune_process()
        Experiment(args).run()


if __name__ == "__main__":
    main()
