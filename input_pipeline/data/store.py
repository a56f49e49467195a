"""The files of a stored dataset: a JSON manifest, and flat arrays that are memory-mapped."""

import contextlib
import json
import math
import mmap
import shutil
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from input_pipeline import outputs
from input_pipeline.errors import UserError
from input_pipeline.json_files import Location, check_format, read_json, write_json

FORMAT = "tcic-jax dataset"
VERSION = 3
MANIFEST = "manifest.json"
REPORT, FACTS = "report.json", "facts.json"
FEATURES = "features.bin"


class ArrayWriter:
    """Appends rows to a folder's arrays, so that no array is ever whole in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._layouts: dict[str, dict[str, Any]] = {}
        # Kept open: on mounted cloud storage, each opening costs a round trip.
        self._files: dict[str, BinaryIO] = {}

    def append(self, name: str, rows: np.ndarray) -> tuple[int, int]:
        """Returns the span of the array that the rows now take."""
        empty = {"dtype": rows.dtype.str, "shape": [0, *rows.shape[1:]]}
        layout = self._layouts.setdefault(name, empty)
        if (layout["dtype"], layout["shape"][1:]) != (rows.dtype.str, list(rows.shape[1:])):
            raise ValueError(f"{name}: {rows.dtype}{rows.shape} does not continue {layout}")
        if name not in self._files:
            self._files[name] = (self.folder / f"{name}.bin").open("wb")
        self._files[name].write(rows.tobytes())
        start = layout["shape"][0]
        layout["shape"][0] += len(rows)
        return start, start + len(rows)

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()

    def finish(self, **facts: Any) -> None:
        """Write the manifest. Call it last, as it holds a checksum of the other files."""
        self.close()
        checksums = {
            path.relative_to(self.folder).as_posix(): zlib.crc32(content_of(path).data)
            for path in sorted(self.folder.rglob("*"))
            if path.is_file() and path.name != FEATURES
        }
        arrays = {name: layout for name, layout in self._layouts.items() if name != "features"}
        write_manifest(self.folder, facts | {"arrays": arrays, "checksums": checksums})

    def close(self) -> None:
        with contextlib.ExitStack() as files:  # closes them all, even if a full disk fails one
            while self._files:
                files.enter_context(self._files.popitem()[1])


@contextlib.contextmanager
def new_dataset(destination: Path) -> Iterator[ArrayWriter]:
    with outputs.new_folder(destination) as folder, contextlib.closing(ArrayWriter(folder)) as new:
        yield new


def check_free_space(destination: Path, needed: int) -> None:
    destination = destination.resolve()
    folder = next(folder for folder in (destination, *destination.parents) if folder.exists())
    if (free := shutil.disk_usage(folder).free) < needed:
        raise UserError(
            f"{destination} needs about {needed / 1e9:,.2f} GB, and its disk has "
            f"{free / 1e9:,.2f} GB free. Free some space, or choose an --out on another disk."
        )


def write_manifest(folder: Location, contents: Mapping[str, Any]) -> None:
    write_json(folder / MANIFEST, sealed({"format": FORMAT, **contents}), indent=1)


def sealed(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """With this version, and a checksum of its own."""
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    rest["version"] = VERSION
    return rest | {"checksum": zlib.crc32(json.dumps(rest, sort_keys=True).encode())}


def damaged(path: object, cause: str = "it does not match its checksum") -> UserError:
    return UserError(
        f"{path} is damaged: {cause}. Copy the dataset again, or prepare it again in a new folder."
    )


def read_manifest(folder: Location) -> dict[str, Any]:
    if not (folder / MANIFEST).exists():
        cause = f"has no {MANIFEST}: it is not a whole dataset"
        raise UserError(
            f"{folder} {cause if folder.exists() else 'does not exist'}. "
            "Make a dataset with `tcic-jax prepare`, and give its --out folder."
        )
    manifest = read_json(folder / MANIFEST)
    check_format(folder / MANIFEST, manifest, FORMAT, VERSION)
    if ("checksum" in manifest or manifest["version"] == VERSION) and manifest != sealed(manifest):
        raise damaged(folder / MANIFEST)
    return manifest


def content_of(path: Location) -> np.ndarray:
    """Its bytes. A local file is memory-mapped, and a remote one is read whole."""
    try:
        if not isinstance(path, Path) or not path.stat().st_size:
            return np.frombuffer(path.read_bytes(), np.uint8)
        with path.open("rb") as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    except FileNotFoundError:
        raise UserError(f"{path} is missing. Copy the dataset again, whole.") from None


def read_checked(folder: Location, checksums: Mapping[str, int | None]) -> dict[str, np.ndarray]:
    files = {name: content_of(folder / name) for name in checksums}
    for name, content in files.items():
        if checksums[name] not in (None, zlib.crc32(content.data)):
            raise damaged(folder / name)
    return files


def as_array(content: np.ndarray, layout: Mapping[str, Any], path: Location) -> np.ndarray:
    dtype, shape = np.dtype(layout["dtype"]), layout["shape"]
    if len(content) != (expected := math.prod(shape) * dtype.itemsize):
        raise damaged(path, f"it has {len(content):,} bytes, and should have {expected:,}")
    return content.view(dtype).reshape(shape)
