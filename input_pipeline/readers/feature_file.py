"""HDF5 feature files, Meshed-Memory's and ours: <id>_features, _boxes, _size, _labels, _scenes."""

import contextlib
import functools
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.records import ArrayRow, Arrays, RowFile
from input_pipeline.readers.validation import MAX_ROW_BYTES

REGION_FIELDS = ("features", "boxes", "size", "labels", "scenes")
_NAME_ATTRIBUTES = {"labels": "label_names", "scenes": "scene_names"}
_CHECKSUM = "crc32"  # an attribute of each array, and of the root for its own attributes
_ASSETS = "assets"  # a group of files
_ASSET_NAME = re.compile(r"clusters-[0-9a-f]{16}\.npz")  # it becomes a file's name in a dataset
_DAMAGE = (OSError, RuntimeError, KeyError, TypeError, ValueError, OverflowError)


def read_feature_file(path: Path, wanted: Sequence[str], opened: contextlib.ExitStack) -> RowFile:
    """There is a row for each image that has the first of the `wanted` fields."""
    with _reading(path):
        file = opened.enter_context(h5py.File(path))
        stored = [str(name).rpartition("_") for name in file]
        source, assets = _source_and_assets(file)
        names = {
            field: tuple(_text(name) for name in file.attrs[attribute])
            for field, attribute in _NAME_ATTRIBUTES.items()
            if attribute in file.attrs
        }
    present = {field for _, _, field in stored}
    if wanted[0] not in present:
        raise UserError(
            f"{path} has no <id>_{wanted[0]} arrays. Its keys look like: "
            f"{some_of([''.join(parts) for parts in stored], 3)}. Save one for each image."
        )
    fields = [field for field in wanted if field in present]
    for field, attribute in _NAME_ATTRIBUTES.items():
        if field in fields and field not in names:
            raise UserError(f"{path} has {field} but no root attribute {attribute}. Add it.")
    keys = [key for key, _, field in stored if field == wanted[0]]
    rows = [
        ArrayRow(key, str(path), functools.partial(_read_row, file, key, fields)) for key in keys
    ]
    return RowFile(path, rows, source, names, assets)


def read_extractor(path: Path) -> tuple[Any, dict[str, bytes]]:
    """What made a feature file, and its assets."""
    with _reading(path), h5py.File(path) as file:
        return _source_and_assets(file)


def write_feature_file(
    path: Path,
    rows: Iterable[tuple[str, Arrays]],
    source: Any,
    names: Mapping[str, Sequence[str]],
    assets: Mapping[str, bytes] = {},
) -> None:
    # Through a Python file, a full disk is a plain OSError, and no lock is asked of the disk.
    with path.open("w+b") as stream:
        # The default format keeps all names in one block, which crawls once it outgrows the cache.
        with h5py.File(stream, "w", libver=("v108", "v108")) as file:
            file.attrs["recipe"] = json.dumps(source)
            file.attrs.update({_NAME_ATTRIBUTES[field]: list(names[field]) for field in names})
            file.attrs[_CHECKSUM] = _checksum(_root_attributes(file))
            for name, content in assets.items():
                _write_array(file, f"{_ASSETS}/{name}", np.frombuffer(content, np.uint8))
            for key, arrays in rows:
                for field, values in arrays.items():
                    _write_array(file, f"{key}_{field}", np.asarray(values))
        stream.flush()
        os.fsync(stream.fileno())


def _write_array(file: h5py.File, name: str, values: np.ndarray) -> None:
    file.create_dataset(name, data=values).attrs[_CHECKSUM] = _checksum(values)


def _checksum(values: np.ndarray) -> np.uint32:
    layout = zlib.crc32(f"{values.dtype.str} {values.shape}".encode())
    return np.uint32(zlib.crc32(values.tobytes(), layout))


def _intact(values: np.ndarray, holder: h5py.HLObject) -> np.ndarray:
    if (expected := holder.attrs.get(_CHECKSUM)) is not None and expected != _checksum(values):
        raise ValueError(
            f"it is damaged, or was edited: it does not match its {_CHECKSUM} attribute"
        )
    return values


def _root_attributes(file: h5py.File) -> np.ndarray:
    names = [list(map(_text, file.attrs.get(name, ()))) for name in _NAME_ATTRIBUTES.values()]
    return np.frombuffer(json.dumps([_text(file.attrs.get("recipe")), names]).encode(), np.uint8)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UserError(
            f"{path} cannot be read as a feature file ({error}). Download or extract it again."
        ) from None


def _source_and_assets(file: h5py.File) -> tuple[Any, dict[str, bytes]]:
    _intact(_root_attributes(file), file)
    group = file.get(_ASSETS)
    assets = {
        name: _intact(stored[()], stored).tobytes()
        for name, stored in (group.items() if isinstance(group, h5py.Group) else ())
        if _ASSET_NAME.fullmatch(name) and stored.nbytes <= MAX_ROW_BYTES
    }
    return json.loads(file.attrs.get("recipe", "null")), assets


def _text(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _read_row(file: h5py.File, key: str, fields: Sequence[str]) -> Arrays:
    arrays = {}
    for field in fields:
        try:
            stored = file[f"{key}_{field}"]
            if stored.nbytes > MAX_ROW_BYTES:
                raise ValueError(f"it is past the limit of {MAX_ROW_BYTES:,} bytes")
            arrays[field] = _intact(np.asarray(stored[()]), stored)
        except (*_DAMAGE, AttributeError) as error:
            cause = "it is missing or damaged" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{key}_{field} cannot be read ({cause}). Extract this image again."
            ) from None
    return arrays
