"""An export's files: a flat folder of model.safetensors and JSON, with checksums over them all.

Only the files that checksums.json lists are read, so an earlier upload's leftovers do no harm.
"""

import collections
import hashlib
import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import UserError
from input_pipeline.json_files import Location, read_json, write_json

ARRAYS, CHECKSUMS = "model.safetensors", "checksums.json"
_NPZ = ".npz/"  # an asset's array lies beside the weights, as in "concepts.npz/kernel"
_CURE = (
    "It is damaged, edited, or from another export. Copy the folder again, whole; or to change a "
    "setting, export again."
)


def is_export(folder: Location) -> bool:
    return (folder / CHECKSUMS).exists() or (folder / ARRAYS).exists()


def pack(folder: Path, weights: Mapping[str, np.ndarray], files: Mapping[str, bytes]) -> None:
    """Write the weights, and `files`, which are JSON or .npz."""
    arrays, contents = dict(weights), {}
    for name, content in files.items():
        if name.endswith(".npz"):
            arrays |= {f"{name}/{key}": a for key, a in np.load(io.BytesIO(content)).items()}
        else:
            contents[name] = content
    # safetensors takes an array's memory as it lies, whatever its strides.
    in_order = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    contents[ARRAYS] = safetensors.numpy.save(in_order)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    checksums = {name: hashlib.sha256(contents[name]).hexdigest() for name in sorted(contents)}
    write_json(folder / CHECKSUMS, checksums, indent=1)


def read_weights(folder: Location) -> dict[str, np.ndarray]:
    arrays = safetensors.numpy.load(_checked_files(folder)[ARRAYS])
    return {name: arrays[name] for name in sorted(arrays) if _NPZ not in name}


def unpacked(folder: Location) -> Location:
    """What holds the assets/ of a dataset, a run or an export. An export's is in memory."""
    if not is_export(folder):
        return folder
    files = _checked_files(folder)
    assets: dict[str, dict[str, np.ndarray]] = collections.defaultdict(dict)
    for name, array in safetensors.numpy.load(files.pop(ARRAYS)).items():
        if _NPZ in name:
            file, _, key = name.partition("/")
            assets[file][key] = array
    with zipfile.ZipFile(memory := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(f"{ASSETS_FOLDER}/{name}", content)
        for name, arrays in assets.items():
            with archive.open(f"{ASSETS_FOLDER}/{name}", "w") as npz:
                np.savez(npz, allow_pickle=False, **arrays)
    archive = zipfile.ZipFile(memory)
    archive.filename = str(folder)  # for messages
    return zipfile.Path(archive)


def _checked_files(folder: Location) -> dict[str, bytes]:
    checksums = read_json(folder / CHECKSUMS)
    if not isinstance(checksums, dict) or not {ARRAYS, "config.json"} <= checksums.keys():
        raise UserError(f"{folder / CHECKSUMS} does not list an export's files. {_CURE}")
    files = {}
    present = {path.name for path in folder.iterdir()}
    for name, checksum in checksums.items():
        if name not in present:
            raise UserError(f"{folder} lacks {name}, which {CHECKSUMS} lists. Copy it again.")
        files[name] = (folder / name).read_bytes()
        if hashlib.sha256(files[name]).hexdigest() != checksum:
            raise UserError(f"{folder / name} does not match {CHECKSUMS}. {_CURE}")
    return files
