"""The files of datasets and runs: JSON, and writing a file whole or not at all."""

import contextlib
import errno
import hashlib
import json
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, TypeAlias

from input_pipeline.errors import UserError

# A pathlib.Path, or the etils.epath.Path of a run in a bucket.
Location: TypeAlias = Any
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LONGEST_NAME = 255  # bytes, on nearly every disk
_CURE = "Free some space if the disk is full, or choose a place that you can write to."


class WriteError(UserError, OSError):
    """A full or read-only disk, with the file's name and the cure."""


def read_json(path: Location) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} is missing. Copy its folder again, whole.") from None
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Copy its folder again, whole.") from None


def write_json(path: Location, value: Any, indent: int | None = None) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=indent) + "\n"
    write_whole(path, text.encode(errors="backslashreplace"))  # a path need not be UTF-8


def write_whole(path: Location, content: bytes) -> None:
    """Readers see the old file or the new one, never half of one."""
    partial = hidden_beside(path, ".partial")
    with writing(path):
        try:
            partial.write_bytes(content)
            partial.replace(path)
        except OSError:
            partial.unlink(missing_ok=True)
            raise


def replace_durably(path: pathlib.Path, content: bytes) -> None:
    """`write_whole` for a user's own file, which keeps its permissions and outlives a power cut."""
    path = path.resolve()
    partial = hidden_beside(path, f".{os.getpid()}.partial")
    with writing(path), contextlib.ExitStack() as cleanup:
        cleanup.callback(partial.unlink, missing_ok=True)
        with partial.open("wb") as file:
            if path.exists():
                if not os.access(path, os.W_OK):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
                shutil.copystat(path, partial)
                with contextlib.suppress(OSError, AttributeError):  # Windows has no owners
                    os.chown(partial, path.stat().st_uid, path.stat().st_gid)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def hidden_beside(path: Location, ending: str) -> Location:
    """A place for the work on `path`, which is always the same, and fits wherever `path` does."""
    name = f".{path.name}{ending}"
    if len(encoded := os.fsencode(name)) > _LONGEST_NAME:
        name = f".{hashlib.sha256(encoded).hexdigest()[:16]}{ending}"
    return path.parent / name


@contextlib.contextmanager
def writing(path: Location, cure: str = _CURE) -> Iterator[None]:
    """Name `path` in an error of the disk, which by itself may name no file."""
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error, WriteError) else error
        reason = getattr(cause, "strerror", None) or cause
        if getattr(cause, "errno", None) == errno.ENAMETOOLONG:
            cure = "Choose a shorter name."
        raise WriteError(f"{path} could not be written ({reason}). {cure}") from cause


def check_writable(folder: Location, cure: str = _CURE) -> None:
    """Make the folder, and fail before the work if a local one is read-only or full."""
    with writing(folder, cure):
        folder.mkdir(parents=True, exist_ok=True)
        if isinstance(folder, pathlib.Path):
            with tempfile.TemporaryFile(dir=folder, prefix=".") as probe:
                probe.write(b"\0")


def check_format(path: Location, document: Any, name: str, newest: int) -> None:
    """Refuse a file of another kind, or one from a later release."""
    if not isinstance(document, dict) or document.get("format") != name:
        raise UserError(f"{path} does not belong to a {name}. Check the path.")
    if not isinstance(document.get("version"), int):
        raise UserError(f'{path} has no whole number as its "version". Restore it from a copy.')
    if document["version"] > newest:
        raise UserError(
            f"{path} is in {name} format {document['version']}, and this release reads "
            f"formats up to {newest}. Upgrade tcic-jax."
        )
