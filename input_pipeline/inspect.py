"""Show what a prepared dataset holds, and how its files were read."""

import argparse

from input_pipeline.building.summary import summarise
from input_pipeline.data.dataset import Dataset
from input_pipeline.flags import alone


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="what prepare or upload wrote")
    parser.add_argument("--verify", action="store_true", help="also check all features for damage")


def run(args: argparse.Namespace) -> None:
    dataset = Dataset(args.dataset)
    print(summarise(dataset), *[dataset.verify()] if args.verify else [], sep="\n")


main = alone("input_pipeline.inspect", __doc__, add_arguments, run)
if __name__ == "__main__":
    main()
