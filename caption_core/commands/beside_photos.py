"""The places where `caption` leaves a caption with its photo: NAME.txt, or XMP metadata."""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError, some_of
from input_pipeline.json_files import NO_ROOM, WriteError, write_whole
from input_pipeline.readers import descriptions


class Place(NamedTuple):
    what: str
    flag: str  # that replaces what is there
    replaces: bool
    file_of: Callable[[Path], Path]
    holds_any: Callable[[Path], object]
    put: Callable[[Path, Sequence[str]], None]

    def check_distinct(self, photos: Iterable[str]) -> None:
        """Refuse photos that would share a file. Case is ignored, as many disks ignore it."""
        first: dict[str, str] = {}
        pairs = []
        for photo in map(Path, photos):
            file = str(self.file_of(photo.parent.resolve() / photo.name)).casefold()
            if (other := first.setdefault(file, photo.name)) != photo.name:
                pairs.append(f"{photo} and {other}")
        if pairs:
            raise UserError(
                f"These photos would share one {self.what}: {some_of(pairs, 3)}. Rename one of "
                "each pair, or write all captions to one file with --out."
            )

    def keeps(self, photo: str) -> bool:
        try:
            return not self.replaces and bool(self.holds_any(Path(photo)))
        except ValueError:  # `write` will name the cause
            return False

    def write(self, photo: str, captions: Sequence[str]) -> str:
        """Why this one cannot be written, or "". A full disk, which would fail all, is raised."""
        try:
            if self.replaces or not self.holds_any(Path(photo)):
                self.put(Path(photo), captions)
        except ValueError as error:
            return f"{photo} got no {self.what}: {error}."
        except WriteError as error:
            cause = error.__cause__
            if not isinstance(cause, OSError) or cause.errno in NO_ROOM:
                raise
            return f"{self.file_of(Path(photo))} could not be written ({cause.strerror})."
        return ""


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("leaving each caption with its photo").add_argument
    add(
        "--sidecars",
        nargs="?",
        const="skip",
        metavar="skip|overwrite",
        help="write NAME.txt beside each photo; what to do where one exists (skip)",
    )
    add(
        "--metadata",
        choices=("sidecar", "embed"),
        help="write XMP's description and alt text, beside each photo or into it",
    )
    add("--replace-descriptions", action="store_true", help="and not keep those that photos have")
    add("--captions", metavar="TABLE", help="write these, such as a review's, and run no model")


def places(args: argparse.Namespace) -> list[Place]:
    if args.replace_descriptions and not args.metadata:
        raise UserError("--replace-descriptions goes with --metadata. Add that, or leave it out.")
    found = [_text_files(args.sidecars == "overwrite")] if args.sidecars else []
    return found + ([_xmp(args.metadata, args.replace_descriptions)] if args.metadata else [])


def _text_files(replaces: bool) -> Place:
    def file_of(photo: Path) -> Path:
        return photo.with_suffix(".txt")

    def put(photo: Path, captions: Sequence[str]) -> None:
        write_whole(file_of(photo), "".join(f"{text}\n" for text in captions).encode())

    def exists(photo: Path) -> bool:
        return os.path.lexists(file_of(photo))

    return Place(".txt", "--sidecars overwrite", replaces, file_of, exists, put)


def _xmp(kind: str, replaces: bool) -> Place:
    from input_pipeline.photos import metadata

    if not descriptions.is_installed():
        raise UserError(descriptions.INSTALL)
    write = metadata.embed if kind == "embed" else metadata.write_sidecar
    return Place(
        "description",
        "--replace-descriptions",
        replaces,
        Path if kind == "embed" else descriptions.sidecar_of,
        descriptions.description_of,
        lambda photo, captions: write(photo, captions[0], replaces),
    )
