"""What a user can say about splits and words, as a record and as the flags that fill it."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from input_pipeline import flags
from input_pipeline.errors import UserError
from input_pipeline.readers.options import ReadingOptions, add_reading_flags, existing
from input_pipeline.readers.records import ReadingReport
from input_pipeline.text.facts import MOST_COLUMNS
from input_pipeline.text.tokenizer import KINDS


@dataclasses.dataclass(frozen=True)
class CaptionOptions(ReadingOptions):
    """`add_caption_flags` says what each means. What is None follows from the data."""

    splits: Sequence[str | Path] = ()
    add_unlisted: bool = False
    skip_unlisted: bool = False
    split_seed: int | None = None
    val_fraction: float | None = None
    tokens: str | None = None
    sentence_ends: bool | None = None
    min_count: int | None = None
    stopwords: str | Path | None = None
    concepts: str | Path | None = None
    skip_bad_rows: bool = False
    skip_missing: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.splits, str | Path):
            object.__setattr__(self, "splits", [self.splits])
        names = [self.facts] if isinstance(self.facts, str) else self.facts or ()
        object.__setattr__(self, "facts", tuple(dict.fromkeys(names)))
        if len(self.facts) > MOST_COLUMNS:
            raise UserError(f"--facts takes up to {MOST_COLUMNS} columns. Name fewer.")
        if self.add_unlisted and self.skip_unlisted:
            raise UserError("Give either --add-unlisted or --skip-unlisted, and not both.")
        if self.val_fraction is not None and not 0 < self.val_fraction < 1:
            raise UserError("Give --val-fraction a number between 0 and 1, such as 0.1.")
        for flag, path in (("--stopwords", self.stopwords), ("--concepts", self.concepts)):
            if path:
                existing(path, flag)

    def new_report(self) -> ReadingReport:
        return ReadingReport(self.skip_bad_rows, self.skip_missing)


DEFAULTS = CaptionOptions()


def add_caption_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("splits").add_argument
    lists = "lists of images, each as PATH or SPLIT=PATH"
    add("--splits", nargs="+", action="extend", default=[], metavar="PATH", help=lists)
    add("--add-unlisted", action="store_true", help="also use the images that --splits lacks")
    add("--skip-unlisted", action="store_true", help="or leave them out")
    add("--split-seed", type=int, metavar="N", help="for a split that is drawn (0)")
    add("--val-fraction", type=flags.fraction, metavar="F", help="of train, to make val of (0.1)")

    add = parser.add_argument_group("words (chosen from the captions, unless given)").add_argument
    add("--tokens", choices=KINDS, help="what to split captions into")
    add("--sentence-ends", action=argparse.BooleanOptionalAction, help="keep full stops")
    add("--min-count", type=flags.positive, metavar="N", help="rarer words are unknown")
    add("--stopwords", type=flags.path, metavar="FILE", help="words that are never concepts")
    add("--concepts", type=flags.path, metavar="FILE", help="the only words that may be concepts")

    add_reading_flags(parser)
    add = parser.add_argument
    known = "columns of the captions' table that you will also know for new photos, or none"
    add("--facts", nargs="+", action="extend", default=[], metavar="COLUMN", help=known)
    add("--skip-bad-rows", action="store_true", help="skip and list damaged rows")
    add("--skip-missing", action="store_true", help="drop images with no features or photo")
