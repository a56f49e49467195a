"""NAME.txt beside NAME.jpg, as the trainers of image generators read them."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from input_pipeline.errors import UserError, some_of
from input_pipeline.json_files import NO_ROOM, WriteError, write_whole


def check_distinct(photos: Iterable[str]) -> None:
    """Refuse photos that would share a file. Case is ignored, as many disks ignore it."""
    first: dict[str, str] = {}
    pairs = []
    for photo in map(Path, photos):
        place = photo.parent.resolve() / photo.name
        if (other := first.setdefault(str(_file(place)).casefold(), photo.name)) != photo.name:
            pairs.append(f"{photo} and {other}")
    if pairs:
        raise UserError(
            f"These photos would share one .txt: {some_of(pairs, 3)}. Rename one of each pair, "
            "or write all captions to one file with --out."
        )


def exists(photo: str) -> bool:
    return os.path.lexists(_file(Path(photo)))


def write(photo: str, captions: Sequence[str], overwrite: bool) -> str:
    """Why this one file cannot be written, or "". A full disk, which would fail all, is raised."""
    try:
        if overwrite or not exists(photo):
            write_whole(_file(Path(photo)), "".join(f"{text}\n" for text in captions).encode())
    except WriteError as error:
        cause = error.__cause__
        if not isinstance(cause, OSError) or cause.errno in NO_ROOM:
            raise
        return f"{_file(Path(photo))} could not be written ({cause.strerror})."
    return ""


def _file(photo: Path) -> Path:
    return photo.with_suffix(".txt")
