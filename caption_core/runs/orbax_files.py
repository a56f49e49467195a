"""One Orbax checkpoint's folder: writing, reading, moving and removing it, on any storage.

No folder is ever renamed, which buckets and gcsfuse refuse. A checkpoint is written under its
final name, and Orbax then adds a marker file to say that it is finished.
"""

import contextlib
import glob
import itertools
import json
import logging
import pathlib
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import lazy_loader
import numpy as np
from etils import epath

from caption_core.runtime.devices import wait_for_all_hosts
from input_pipeline import UserError
from input_pipeline.data.assets import Arrays
from input_pipeline.json_files import Location

ocp = lazy_loader.load("orbax.checkpoint", suppress_warning=True)  # an export needs none of it
MARKER = "commit_success.txt"
# How TensorStore, whose errors are all ValueErrors, words a fault of the storage. Error 2 is a
# missing file.
_STORAGE_FAULT = re.compile(
    r"\b(UNAVAILABLE|DEADLINE_EXCEEDED|ABORTED|RESOURCE_EXHAUSTED|UNAUTHENTICATED"
    r"|PERMISSION_DENIED):|OS error (?!2\b)\d"
)


class Damaged(Exception):
    """The storage answers, and what it holds is not a whole checkpoint."""


def write(path: Location, items: Mapping[str, Arrays], notes: Mapping[str, Any]) -> None:
    items = {name: arrays for name, arrays in items.items() if arrays}  # as Orbax refuses the rest
    arguments = {name: ocp.args.PyTreeSave(arrays) for name, arrays in items.items()}
    sealed = ocp.args.JsonSave({**notes, "checksum": _checksum(items, notes)})
    wait_for_all_hosts("save")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _plain_name(path) as name, _quiet_orbax(), _writer(name, items) as writer:
            writer.save(name, ocp.args.Composite(**arguments, notes=sealed), force=True)
    except Exception as error:  # TensorStore reports a full disk as a ValueError
        if not isinstance(error, OSError | ValueError) and not _is_of_a_bucket(error):
            raise
        raise UserError(
            f"{path} could not be written: {_first_line(error)}\nIf the disk is full, free some "
            "space. Earlier checkpoints are intact; run the same command again."
        ) from error


def read(path: Location, names: list[str]) -> tuple[dict[str, Arrays], dict[str, Any]]:
    """The named items and the notes. A fault of the storage is a `UserError`, never `Damaged`."""
    try:
        try:
            return _restore(path, names)
        except Exception:  # a passing fault can look like damage, but seldom does so twice
            return _restore(path, names)
    except MemoryError:
        raise
    except Exception as error:  # damage shows as many kinds of error, from several libraries
        if _is_storage_fault(error):
            raise UserError(
                f"{path} could not be read: {_first_line(error)}\nNothing was changed. Check the "
                "disk, the connection and the permissions, and run the same command again."
            ) from error
        raise Damaged(f"{path} is damaged ({_first_line(error)}).") from error


def is_finished(path: Location) -> bool:
    return (path / MARKER).exists()


def remove(path: Location, *, empty_first: bool) -> None:
    """`empty_first` is for Drive, whose Trash keeps deleted files and counts their size."""
    (path / MARKER).unlink(missing_ok=True)  # so that a kill leaves no half that looks finished
    if not isinstance(path, pathlib.Path):
        path.rmtree(missing_ok=True)
        return
    if empty_first:
        for file in _files(path):
            file.write_bytes(b"")
    shutil.rmtree(path)


def set_aside(path: Location) -> None:
    """Move it, a file at a time, to the first free name of NAME.damaged, NAME.2.damaged, ..."""
    names = (f"{path.name}{f'.{n}' * (n > 1)}.damaged" for n in itertools.count(1))
    aside = next(path.parent / name for name in names if not (path.parent / name).exists())
    for file in sorted(_files(path), key=lambda file: file == path / MARKER):
        target = aside / file.relative_to(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)
    remove(path, empty_first=False)


def _files(folder: Location) -> list[Location]:
    return [f for path in folder.iterdir() for f in (_files(path) if path.is_dir() else [path])]


def _restore(path: Location, names: list[str]) -> tuple[dict[str, Arrays], dict[str, Any]]:
    arguments = {name: ocp.args.PyTreeRestore() for name in names if (path / name).exists()}
    with (
        _plain_name(path) as name,
        _quiet_orbax(),
        ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as reader,
    ):
        stored = reader.restore(name, ocp.args.Composite(**arguments, notes=ocp.args.JsonRestore()))
    # An item with no folder was empty, or else the checksum tells.
    items: dict[str, Arrays] = {n: stored[n] if n in arguments else {} for n in names}
    notes = stored["notes"]
    if notes.pop("checksum") != _checksum(items, notes):
        raise ValueError("its checksum is wrong")
    return items, notes


def _writer(path: Location, items: Mapping[str, Arrays]) -> Any:
    in_place = ocp.path.atomicity.CommitFileTemporaryPath
    # Where no link could hide a pattern from Orbax, a file for each array needs no merging.
    arrays = ocp.PyTreeCheckpointHandler(use_ocdbt=not glob.has_magic(str(path)))
    registry = ocp.DefaultCheckpointHandlerRegistry()
    for name in items:
        registry.add(name, ocp.args.PyTreeSave, arrays)
    registry.add("notes", ocp.args.JsonSave, ocp.JsonCheckpointHandler())
    handler = ocp.CompositeCheckpointHandler(
        composite_options=ocp.CompositeOptions(temporary_path_class=in_place),
        handler_registry=registry,
    )
    return ocp.Checkpointer(handler, temporary_path_class=in_place)


@contextlib.contextmanager
def _plain_name(path: Location) -> Iterator[Location]:
    """The path, through a temporary link if Orbax or TensorStore could misread it.

    Orbax finds the parts to merge with a glob that takes the folder for a pattern, and silently
    merges none. Its epath also reads the local /gs/, /s3/, /az/ and /hf/ as buckets.
    """
    if not isinstance(path, pathlib.Path) or (
        re.fullmatch(r"[\w ./:-]*", path.as_posix()) and "://" not in str(epath.Path(path))
    ):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = pathlib.Path(scratch, path.parent.name)
        with contextlib.suppress(OSError):  # Windows lets few users make links
            link.symlink_to(path.parent, target_is_directory=True)
            path = link / path.name
        yield path


@contextlib.contextmanager
def _quiet_orbax() -> Iterator[None]:
    """Without Orbax's own log, which repeats our errors as tracebacks.

    When one array fails, Orbax closes its event loop on the others, and each reports that from a
    thread of TensorStore's, at any later time. So after a failure, that one report stays hidden.
    """
    orbax_log, report = logging.getLogger("absl"), sys.unraisablehook
    level = orbax_log.level
    orbax_log.setLevel(logging.CRITICAL)
    sys.unraisablehook = lambda e: None if str(e.exc_value) == "Event loop is closed" else report(e)
    logging.getLogger("asyncio").addFilter(_is_not_of_orbax)
    try:
        yield
        sys.unraisablehook = report
    finally:
        orbax_log.setLevel(level)


def _is_not_of_orbax(record: logging.LogRecord) -> bool:
    return not re.search("orbax|tensorstore", record.getMessage())


def _checksum(items: Mapping[str, Arrays], notes: Mapping[str, Any]) -> int:
    total = zlib.crc32(json.dumps(notes, sort_keys=True).encode())
    for array in jax.tree.leaves(dict(items)):
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


def _is_storage_fault(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return not isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError)
    if _STORAGE_FAULT.search(str(error)) or _is_of_a_bucket(error):
        return "NotFound" not in type(error).__name__
    return error.__cause__ is not None and _is_storage_fault(error.__cause__)


def _is_of_a_bucket(error: BaseException) -> bool:
    """Orbax reaches one through fsspec's clients, or through TensorFlow where that is installed."""
    clients = ("gcsfs", "google", "aiohttp", "botocore", "azure", "tensorflow")
    return type(error).__module__.startswith(clients)


def _first_line(error: Exception) -> str:
    """Less TensorStore's bracketed details, such as [source locations='...']."""
    return re.split(r"\n| \[[a-z_ ]+(?:\[\d+\])?='", str(error))[0][:300]
