"""Show what a prepared dataset holds, and which recipes can run on it."""

import argparse
from collections.abc import Sequence

from input_pipeline.building.summary import summarise
from input_pipeline.data.dataset import Dataset
from input_pipeline.errors import command_line


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m input_pipeline.inspect", description=__doc__)
    parser.add_argument("dataset", metavar="DATASET", help="a folder that prepare wrote")
    args = parser.parse_args(argv)
    with command_line():
        print(summarise(Dataset(args.dataset)))


if __name__ == "__main__":
    main()
