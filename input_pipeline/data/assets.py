"""The schema, and the small models that annotate a new image, of a dataset, a run or an export.

Datasets and runs keep them in assets/. An export is a flat folder of JSON and model.safetensors,
which has their arrays beside the weights.
"""

import hashlib
import io
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from input_pipeline.data.schema import ASSETS_FOLDER, SCHEMA_FILE, Schema
from input_pipeline.data.upgrade import upgraded_schema
from input_pipeline.errors import UserError
from input_pipeline.json_files import Location, read_json

Arrays = dict[str, np.ndarray]
EXPORT_ARRAYS, EXPORT_CHECKSUMS = "model.safetensors", "checksums.json"
_CURE = (
    "It is damaged, edited, or from another export. Copy the folder again, whole; or to change a "
    "setting, export again."
)


class _FilesIn:
    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def __call__(self, name: str) -> bytes | None:
        return (self._folder / name).read_bytes() if (self._folder / name).exists() else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the files, as its reader may be on another machine."""
        files = {file.name: file.read_bytes() for file in self._folder.iterdir() if file.is_file()}
        return getattr, (files, "get")


class Assets:
    """Named as files, such as "concepts.npz".

    Args:
      where: Their owner, for messages.
      read: Gives a file's content or its arrays, or None if there is no such file.
    """

    def __init__(self, where: object, read: Callable[[str], Any]) -> None:
        self._where, self._read = where, read

    @classmethod
    def of(cls, folder: Location) -> "Assets":
        """Those of a dataset, a run or an export."""
        if is_export(folder):
            return read_export(folder).assets
        return cls.in_folder(folder / ASSETS_FOLDER)

    @classmethod
    def in_folder(cls, folder: Location) -> "Assets":
        """Each file is read when it is asked for."""
        return cls(folder.parent if folder.name == ASSETS_FOLDER else folder, _FilesIn(folder))

    def __str__(self) -> str:
        return str(self._where)

    def __contains__(self, name: str) -> bool:
        return self._read(name) is not None

    def schema(self) -> Schema:
        return Schema.of_document(upgraded_schema(self.document(SCHEMA_FILE)))

    def document(self, name: str) -> Any:
        try:
            return json.loads(self._read(name) or b"")
        except ValueError:
            raise self.damaged(name) from None

    def arrays(self, name: str) -> Arrays:
        if isinstance(content := self._read(name), dict):
            return content
        try:
            return dict(np.load(io.BytesIO(content)))
        except Exception:  # damage surfaces in zipfile, zlib and NumPy
            raise self.damaged(name) from None

    def damaged(self, name: str) -> UserError:
        return UserError(f"{self} has lost {name}, or it is damaged. Copy it again, whole.")


class Export(NamedTuple):
    assets: Assets
    weights: Arrays


def is_export(folder: Location) -> bool:
    return (folder / EXPORT_CHECKSUMS).exists() or (folder / EXPORT_ARRAYS).exists()


def read_export(folder: Location) -> Export:
    """Only the files that its checksums list, so that an earlier upload's leftovers do no harm."""
    checksums = read_json(folder / EXPORT_CHECKSUMS)
    if not isinstance(checksums, dict) or not {EXPORT_ARRAYS, "config.json"} <= checksums.keys():
        raise UserError(f"{folder / EXPORT_CHECKSUMS} does not list an export's files. {_CURE}")
    files: dict[str, Any] = {}
    present = {path.name for path in folder.iterdir()}
    for name, checksum in checksums.items():
        if name not in present:
            raise UserError(
                f"{folder} lacks {name}, which {EXPORT_CHECKSUMS} lists. Copy it again."
            )
        files[name] = (folder / name).read_bytes()
        if hashlib.sha256(files[name]).hexdigest() != checksum:
            raise UserError(f"{folder / name} does not match {EXPORT_CHECKSUMS}. {_CURE}")
    weights = {}
    for name, array in sorted(safetensors.numpy.load(files.pop(EXPORT_ARRAYS)).items()):
        if ".npz/" in name:  # as in "concepts.npz/kernel"
            file, _, key = name.partition("/")
            files.setdefault(file, {})[key] = array
        else:
            weights[name] = array
    return Export(Assets(folder, files.get), weights)
