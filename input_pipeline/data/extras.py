"""Inputs of one's own, which are attached to a dataset after it has been prepared.

They are arrays like any other in the manifest, known by a prefix. So one atomic write adds one,
and the fingerprint stays: runs that read it can be compared with runs that do not.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline import outputs
from input_pipeline.data import store
from input_pipeline.data.schema import INPUTS, Extra
from input_pipeline.errors import UserError
from input_pipeline.json_files import Location, write_whole

_STORED_AS = {"f": "float32", "i": "int32", "u": "int32", "b": "bool"}


def array_name(name: str, per_region: bool) -> str:
    return f"{'region' if per_region else 'image'}_extra.{name}"


def sources_in(manifest: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For `Schema.sources`."""
    return {
        found[2]: {
            "shape": layout["shape"][1:],
            "dtype": np.dtype(layout["dtype"]).name,
            "per_region": found[1] == "region",
            "checksum": manifest["checksums"][f"{key}.bin"],
        }
        for key, layout in manifest["arrays"].items()
        if (found := re.fullmatch(r"(image|region)_extra\.(\w+)", key))
    }


def attach(
    folder: Location, name: str, values: Sequence[Any], spans: np.ndarray, per_region: bool
) -> None:
    """See `Dataset.attach`. `spans` say where each image's regions lie."""
    if not isinstance(folder, Path):
        raise UserError(f"{folder} is in a bucket. Attach {name} to a local copy, and upload that.")
    if name in INPUTS or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise UserError(
            f"An input cannot be named {name!r}. Use lower-case letters, digits and _, and none "
            f"of: {', '.join(INPUTS)}."
        )
    array = _stacked(name, values, spans, per_region)
    key, content = array_name(name, per_region), array.tobytes()
    layout, checksum = {"dtype": array.dtype.str, "shape": list(array.shape)}, zlib.crc32(content)
    with outputs.locked(folder, f"Another program is attaching to {folder}. Wait for it."):
        manifest = store.read_manifest(folder)
        if manifest["version"] != store.VERSION:
            raise UserError(
                f"{folder} is in an older format. Attach {name} to a copy in today's, which "
                f"`tcic-jax upload {folder} NEW_FOLDER` makes."
            )
        stored = manifest["arrays"].get(key), manifest["checksums"].get(f"{key}.bin")
        if name in sources_in(manifest) and stored != (layout, checksum):
            raise UserError(
                f"{folder} has other values as {name}, which a run may read. Choose another name."
            )
        write_whole(folder / f"{key}.bin", content)
        manifest["arrays"][key], manifest["checksums"][f"{key}.bin"] = layout, checksum
        store.write_manifest(folder, manifest)


def _stacked(name: str, values: Sequence[Any], spans: np.ndarray, per_region: bool) -> np.ndarray:
    if isinstance(values, Mapping) or len(values) != len(spans):
        raise UserError(
            f"Give {name} as a list with an entry for each of the {len(spans):,} images, in the "
            "order of `dataset.file_names`."
        )
    arrays = [np.asarray(value) for value in values]
    kinds = {array.dtype.kind for array in arrays}
    dtype = next((dtype for kind, dtype in _STORED_AS.items() if kind in kinds), "float32")
    extra = Extra(arrays[0].shape[per_region:], dtype, per_region)
    arrays = [
        extra.checked(array, stop - start, f"The {name} of image {index}")
        for index, (array, (start, stop)) in enumerate(zip(arrays, spans.tolist(), strict=True))
    ]
    if per_region:
        return np.concatenate([arrays[index] for index in spans[:, 0].argsort()])
    return np.stack(arrays)
