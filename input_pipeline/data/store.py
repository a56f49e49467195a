"""The files of a stored dataset: a JSON manifest, and flat arrays that are memory-mapped."""

import contextlib
import errno
import glob
import math
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from input_pipeline.errors import UserError, log
from input_pipeline.json_files import Location, check_format, read_json, write_json

FORMAT = "tcic-jax dataset"
VERSION = 1
UPLOADED = 2  # the version of an uploaded copy, whose features are TFRecords
MANIFEST = "manifest.json"
REPORT = "report.json"


class ArrayWriter:
    """Appends rows to a folder's arrays, so that no array is ever whole in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._layouts: dict[str, dict[str, Any]] = {}
        # Kept open: on mounted cloud storage, each opening costs a round trip.
        self._files: dict[str, BinaryIO] = {}
        self._checksums: dict[str, int] = {}

    def append(self, name: str, rows: np.ndarray) -> tuple[int, int]:
        """Returns the span of the array that the rows now take."""
        empty = {"dtype": rows.dtype.str, "shape": [0, *rows.shape[1:]]}
        layout = self._layouts.setdefault(name, empty)
        if (layout["dtype"], layout["shape"][1:]) != (rows.dtype.str, list(rows.shape[1:])):
            raise ValueError(f"{name}: {rows.dtype}{rows.shape} does not continue {layout}")
        file, content = f"{name}.bin", rows.tobytes()
        if file not in self._files:
            self._files[file] = (self.folder / file).open("wb")
        self._files[file].write(content)
        self._checksums[file] = zlib.crc32(content, self._checksums.get(file, 0))
        start = layout["shape"][0]
        layout["shape"][0] += len(rows)
        return start, start + len(rows)

    def finish(self, **facts: Any) -> None:
        """Write the manifest. Call it last, as it holds a checksum of every other file."""
        for path in sorted(self.folder.rglob("*")):
            name = path.relative_to(self.folder).as_posix()
            if path.is_file() and name not in self._checksums:
                self._checksums[name] = checksum(path)
        contents = {"arrays": self._layouts, "checksums": self._checksums}
        manifest = {"format": FORMAT, "version": VERSION, **facts, **contents}
        write_json(self.folder / MANIFEST, manifest, indent=1)

    def close(self) -> None:
        with contextlib.ExitStack() as files:  # closes them all, even if a full disk fails one
            for file in self._files.values():
                files.enter_context(file)


def checksum(path: Location) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            total = zlib.crc32(block, total)
    return total


def verify(folder: Location) -> str:
    """Read all of a dataset against its checksums. Returns the verdict, or refuses the damaged."""
    checksums = read_manifest(folder).get("checksums")
    if checksums is None:
        return (
            f"Not verified: {folder} has no checksums, as an older release wrote it. It still "
            "trains. To add them, run `python -m input_pipeline.prepare` again with a new --out."
        )
    damaged = [
        str(folder / name)
        for name, expected in checksums.items()
        if not (folder / name).is_file() or checksum(folder / name) != expected
    ]
    if damaged:
        raise UserError(
            f"Damaged or missing since the dataset was written: {', '.join(damaged)}. Copy the "
            "dataset again, or run `python -m input_pipeline.prepare` again with a new --out."
        )
    return f"Verified: all {len(checksums)} files match their checksums."


def check_destination(destination: Path) -> None:
    if destination.exists() and not (destination.is_dir() and not any(destination.iterdir())):
        raise UserError(
            f"{destination} already exists, and nothing is overwritten. "
            "Choose another --out, or remove it first."
        )


def check_free_space(destination: Path, needed: int) -> None:
    folder = next(parent for parent in destination.resolve().parents if parent.exists())
    if (free := shutil.disk_usage(folder).free) < needed:
        raise UserError(
            f"{destination} needs about {needed / 1e9:,.2f} GB, and its disk has "
            f"{free / 1e9:,.2f} GB free. Free some space, or choose an --out on another disk."
        )


@contextlib.contextmanager
def new_folder(destination: Path) -> Iterator[Path]:
    """Write beside `destination`, and take its name only when whole."""
    check_destination(destination)
    destination = destination.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{destination.name}.partial-"
    for leftover in destination.parent.glob(f"{glob.escape(prefix)}*"):
        log.warning(
            f"warning: another command is writing {leftover}, or was killed: remove it then."
        )
    scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=destination.parent))
    whole = scratch / "whole"  # a folder inside the scratch one gets the user's usual permissions
    try:
        whole.mkdir()
        yield whole
    except BaseException as error:
        shutil.rmtree(scratch)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"{destination} could not be written: the disk is full. Free some space, or "
                "choose an --out on another disk."
            ) from None
        raise
    try:
        if destination.exists():
            destination.rmdir()  # Windows renames onto nothing, not even an empty folder
        shutil.move(whole, destination)  # copies where folders cannot be renamed, as on gcsfuse
    except OSError as error:
        raise UserError(
            f"The finished folder could not be moved to {destination} ({error.strerror}). "
            f"It is kept in {whole}: move it yourself."
        ) from None
    shutil.rmtree(scratch)


@contextlib.contextmanager
def new_dataset(destination: Path) -> Iterator[ArrayWriter]:
    with new_folder(destination) as folder, contextlib.closing(ArrayWriter(folder)) as writer:
        yield writer


def read_manifest(folder: Location) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        cause = f"has no {MANIFEST}: it is not a whole dataset"
        raise UserError(
            f"{folder} {cause if folder.exists() else 'does not exist'}. "
            "Make a dataset with `python -m input_pipeline.prepare`, and give its --out folder."
        )
    manifest = read_json(folder / MANIFEST)
    check_format(folder / MANIFEST, manifest, FORMAT, UPLOADED)
    return manifest


def open_arrays(folder: Location, layouts: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Local arrays are memory-mapped, and remote ones are read whole."""
    arrays = {}
    for name, layout in layouts.items():
        path, dtype, shape = folder / f"{name}.bin", np.dtype(layout["dtype"]), layout["shape"]
        expected, content, size = math.prod(shape) * dtype.itemsize, b"", None
        if path.is_file():
            is_local = isinstance(path, Path)
            size = path.stat().st_size if is_local else len(content := path.read_bytes())
        if size != expected:
            found = "is missing" if size is None else f"has {size:,} bytes"
            raise UserError(
                f"{path} {found}, where {expected:,} bytes are expected: the dataset is "
                "half-written. Copy it again, or run `python -m input_pipeline.prepare` again."
            )
        if len(content) == expected:  # as with an empty file, which cannot be mapped
            arrays[name] = np.frombuffer(content, dtype).reshape(shape)
        else:  # plain views slice much faster than np.memmap does
            arrays[name] = np.asarray(np.memmap(path, dtype, "r", shape=tuple(shape)))
    return arrays
