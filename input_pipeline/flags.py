"""Types of the commands' flags, and the flags that several commands share."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path


def path(text: str) -> Path:
    return Path(text).expanduser()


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


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError("give one such as utf-8, cp1252 or utf-16") from None
    return name


def add_reading_flags(parser: argparse.ArgumentParser, match_by: Sequence[str]) -> None:
    add = parser.add_argument
    add("--encoding", type=encoding, default="utf-8", metavar="NAME", help="of text files (utf-8)")
    for what in ("image", "caption"):
        add(f"--{what}-column", metavar="NAME|N", help=f"the {what}s' column, by name or from 1")
    add("--match-by", choices=match_by, help="what other files call images by")
