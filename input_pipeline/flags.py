"""Types of the commands' flags, and a verb as a command of its own."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from input_pipeline.errors import command_line


def alone(
    module: str,
    description: str | None,
    add_arguments: Callable[[argparse.ArgumentParser], None],
    run: Callable[[argparse.Namespace], None],
) -> Callable[..., None]:
    """The `main` of `python -m MODULE`."""

    def main(argv: Sequence[str] | None = None) -> None:
        parser = argparse.ArgumentParser(f"python -m {module}", description=description)
        add_arguments(parser)
        with command_line():
            run(parser.parse_args(argv))

    return main


def path(text: str) -> Path:
    return Path(text).expanduser()


def json_path(text: str) -> Path:
    if text.lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")):
        raise argparse.ArgumentTypeError("this file is JSON, so end its name in .json")
    return path(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def fraction(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError("give a number between 0 and 1, such as 0.1")
    return value
