"""Scenes in an .npz: `ids`, `probabilities` (images, scenes), and optionally `names`."""

import functools
import re
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.numpy_files import load_arrays
from input_pipeline.readers.plain_text import as_id, describe
from input_pipeline.readers.records import ArrayRow, RowFile

_MAX_BYTES = 2**31  # it is read whole; COCO's 365 scenes take 0.36 GB in float64


def read_scene_file(path: Path) -> RowFile:
    try:
        stored = load_arrays(path, _MAX_BYTES)
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None
    try:
        ids, probabilities = stored["ids"], stored["probabilities"]
        if ids.ndim != 1 or probabilities.ndim != 2 or len(ids) != len(probabilities):
            raise ValueError(f"ids have shape {ids.shape}, and probabilities {probabilities.shape}")
        keys = [
            str(as_id(id_)) for id_ in (ids.astype(str) if ids.dtype.kind == "S" else ids).tolist()
        ]
        given = stored["names"].astype(str) if "names" in stored else range(probabilities.shape[1])
        names = tuple(_without_places_marks(str(name)) for name in given)
    except (KeyError, ValueError, TypeError) as error:
        raise UserError(
            f"{path}: {describe(error)}. Save ids, and probabilities with a row for each id."
        ) from None
    rows = [
        ArrayRow(
            key, f"{path}, row {number}", functools.partial(dict, scenes=probabilities[number])
        )
        for number, key in enumerate(keys)
    ]
    return RowFile(path, rows, names={"scenes": names})


def _without_places_marks(name: str) -> str:
    """Places365 writes "/u/underwater/ocean_deep 342"."""
    return re.sub(r"^/\w/(\S+)(?: \d+)?$", r"\1", name.strip())
