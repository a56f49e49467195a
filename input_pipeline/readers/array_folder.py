"""Folders with a NumPy file for each image: cocobu_att, cocobu_box, and X-modaler's features."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.numpy_files import load_arrays
from input_pipeline.readers.records import ArrayRow, Arrays, RowFile


def read_feature_folder(folder: Path) -> RowFile:
    return RowFile(folder, rows_of_folder(folder, _read_features))


def read_box_folder(folder: Path) -> RowFile:
    return RowFile(folder, rows_of_folder(folder, _read_boxes))


def rows_of_folder(folder: Path, read: Callable[[Path], Arrays]) -> list[ArrayRow]:
    # Hidden files include the ._name.npy that macOS leaves beside each file it copies.
    paths = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=str)
    rows = [
        ArrayRow(path.stem, str(path), functools.partial(read, path))
        for path in paths
        if path.suffix.lower() in (".npy", ".npz")
    ]
    if not rows:
        raise UserError(
            f"{folder} has no <image>.npy or .npz files. It holds: "
            f"{some_of([path.name for path in paths]) or 'nothing'}. "
            "Give the folder that holds them, or name the files themselves."
        )
    return rows


def _read_features(path: Path) -> Arrays:
    stored = load_arrays(path)
    features = _first_of(stored, "", "feat", "z", "features")
    if features.ndim == 3 and features.size:  # a grid, (height, width, channels)
        features = features.reshape(-1, features.shape[-1])
    arrays = {"features": features}
    if "boxes" in stored:
        arrays["boxes"] = stored["boxes"]
    if "image_w" in stored and "image_h" in stored:
        arrays["size"] = np.append(stored["image_w"], stored["image_h"])
    return arrays


def _read_boxes(path: Path) -> Arrays:
    return {"boxes": _first_of(load_arrays(path), "", "boxes")}


def _first_of(stored: Arrays, *names: str) -> np.ndarray:
    for name in names:
        if name in stored:
            return stored[name]
    raise ValueError(f"it holds {some_of(list(stored))}. Save the array under {names[1]!r}.")
