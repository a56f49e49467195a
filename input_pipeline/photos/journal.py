"""The finished batches of an extraction, kept beside its feature file until that is written.

A kill in mid-write can ruin a whole HDF5 file. Here it can cost only the batch being written.
"""

import collections
import io
import json
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.errors import UserError, log, some_of
from input_pipeline.json_files import read_json, write_json, write_whole
from input_pipeline.photos.batches import Annotated
from input_pipeline.readers.numpy_files import load_arrays
from input_pipeline.readers.records import Arrays

_SETTINGS = "extraction.json"
_MAX_BYTES = 2**31


def begun_recipe(out: Path) -> Mapping[str, Any]:
    """That of an extraction to `out` which is under way; or nothing."""
    settings = _folder_of(out) / _SETTINGS
    return read_json(settings).get("recipe", {}) if settings.exists() else {}


def _folder_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.partial")


class Journal:
    """Opens the journal of the feature file `out`, which must have been begun with `settings`."""

    def __init__(self, out: Path, settings: Mapping[str, Any]) -> None:
        self.folder = _folder_of(out)
        self._settings = settings
        # A photo that has changed since is in the journal twice, under two checksums.
        self._places: dict[tuple[str, int], tuple[Path, int]] = {}
        if (self.folder / _SETTINGS).exists():
            self._check_settings(read_json(self.folder / _SETTINGS))
            for path in sorted(self.folder.glob("*.npz")):
                self._recall(path)
        elif self.folder.is_file() or any(self.folder.glob("[!.]*")):
            raise UserError(f"{self.folder} is in the way. Move it, or choose another --out.")
        self.names = {name for name, _ in self._places}

    def _check_settings(self, begun: Mapping[str, Any]) -> None:
        if changed := [key for key, value in self._settings.items() if begun.get(key) != value]:
            before = some_of([f"{key} {json.dumps(begun.get(key))}" for key in changed])
            raise UserError(
                f"{self.folder} holds an extraction that was begun with {before}. Give the same "
                "options to resume it, or choose another --out, or remove that folder."
            )

    def _recall(self, path: Path) -> None:
        try:
            stored = load_arrays(path, _MAX_BYTES)
        except ValueError:
            log.warning(f"{path} is damaged, so its photos are extracted again.")
            return
        self._note(path, stored["names"].tolist(), stored["checksums"].tolist())

    def _note(self, path: Path, names: Sequence[str], checksums: Sequence[int]) -> None:
        for row, photo in enumerate(zip(names, checksums, strict=True)):
            self._places[photo] = path, row

    def holds(self, name: str, checksum: int) -> bool:
        return (name, checksum) in self._places

    def add(self, batch: Sequence[Annotated]) -> None:
        if not (self.folder / _SETTINGS).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            write_json(self.folder / _SETTINGS, self._settings)
        names, checksums = [photo.name for photo in batch], [photo.checksum for photo in batch]
        arrays: dict[str, Any] = {
            f"{row}_{field}": values
            for row, photo in enumerate(batch)
            for field, values in photo.arrays.items()
        }
        content, path = io.BytesIO(), self.folder / f"{uuid.uuid4().hex}.npz"
        np.savez(content, names=names, checksums=checksums, **arrays)
        write_whole(path, content.getvalue())
        self._note(path, names, checksums)

    def read(self, checksums: Mapping[str, int]) -> Iterator[tuple[str, Arrays]]:
        """The name and arrays of each of these photos."""
        rows_of = collections.defaultdict(list)
        for name, checksum in checksums.items():
            path, row = self._places[name, checksum]
            rows_of[path].append((name, f"{row}_"))
        for path, rows in rows_of.items():
            stored = load_arrays(path, _MAX_BYTES)
            for name, prefix in rows:
                keys = [key for key in stored if key.startswith(prefix)]
                yield name, {key.removeprefix(prefix): stored[key] for key in keys}

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
