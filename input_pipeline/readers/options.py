"""What a user can say about how captions are read, as a record and as the flags that fill it."""

import argparse
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from input_pipeline.errors import UserError


@dataclasses.dataclass(frozen=True)
class ReadingOptions:
    """None is needed until a refusal names it. `add_reading_flags` says what each means."""

    encoding: str = "utf-8"
    image_column: str | None = None
    caption_column: str | None = None
    match_by: Literal["name", "id", "stem"] | None = None
    sidecar_ending: str | None = None
    caption_per: Literal["line", "file"] | None = None
    caption_separator: str | None = None
    shared_opening: Literal["keep", "drop"] | None = None
    facts: Sequence[str] = ()
    # What `files_read` gave an earlier fit. Files that have come since do not take their place.
    read_before: Sequence[str] = ()

    @property
    def ending(self) -> str | None:
        """`sidecar_ending`, as `Path.suffix` spells it."""
        return self.sidecar_ending and f".{self.sidecar_ending.lstrip('.').lower()}"

    @property
    def endings(self) -> list[str]:
        """Those that sidecars are looked for under."""
        return [self.ending] if self.ending else [".txt", ".caption"]

    def captions_in(self, cell: str) -> list[str]:
        between = self.caption_separator
        return cell.split(between) if between and between != "none" else [cell]

    @classmethod
    def from_flags(cls, args: argparse.Namespace) -> Self:
        return cls(**{field.name: getattr(args, field.name) for field in dataclasses.fields(cls)})


def existing(given: str | os.PathLike[str], flag: str) -> Path:
    if not (path := Path(given).expanduser()).exists():
        raise UserError(f"{path} does not exist. Check the path given to {flag}.")
    return path


def add_table_flags(parser: argparse.ArgumentParser, title: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group(f"{title} (a refusal names the one to use)")
    add = group.add_argument
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="of text files (utf-8)")
    add("--image-column", metavar="NAME|N", help="the images' column: name, a.b or from 1")
    add("--match-by", choices=("name", "id", "stem"), help="what other files call images by")
    return group


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(read_before=(), facts=())
    add = add_table_flags(parser, "reading captions").add_argument
    add("--caption-column", metavar="NAME|N", help="the captions' column: name, a.b or from 1")
    add(
        "--sidecar-ending",
        metavar="ENDING",
        help="of the file beside each photo, or .xmp",
    )
    add("--caption-per", choices=("line", "file"), help="what one caption is in such a file")
    add("--caption-separator", metavar="TEXT", help="between the captions in one cell, or none")
    add("--shared-opening", choices=("keep", "drop"), help="a sentence that starts every caption")


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError("give one such as utf-8, cp1252 or utf-16") from None
    return name
