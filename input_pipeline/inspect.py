"""Show what a prepared dataset holds, and how its files were read."""

import argparse
from collections.abc import Sequence

from input_pipeline.building.summary import summarise
from input_pipeline.data.dataset import Dataset
from input_pipeline.errors import command_line


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m input_pipeline.inspect", description=__doc__)
    parser.add_argument("dataset", metavar="DATASET", help="what prepare or upload wrote")
    parser.add_argument("--verify", action="store_true", help="also check all features for damage")
    args = parser.parse_args(argv)
    with command_line():
        dataset = Dataset(args.dataset)
        print(summarise(dataset), *[dataset.verify()] if args.verify else [], sep="\n")


if __name__ == "__main__":
    main()
