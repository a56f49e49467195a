"""Types of the commands' flags, and the flags that several commands share."""

import argparse
import math
from pathlib import Path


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
