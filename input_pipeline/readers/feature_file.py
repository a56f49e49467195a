"""Our HDF5 feature file: <id>_features, and optionally _boxes, _size, _labels and _scenes."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

import h5py
import numpy as np

from input_pipeline.batch import Example
from input_pipeline.errors import UserError, some_of
from input_pipeline.records import CaptionedImage, FeatureStream, ImageFeatures

_NAME_ATTRIBUTES = {"labels": "label_names", "scenes": "scene_names"}


def read_feature_file(path: Path, images: Sequence[CaptionedImage]) -> FeatureStream:
    try:
        file = h5py.File(path)
    except OSError as error:
        raise UserError(f"{path} cannot be read as an HDF5 feature file: {error}") from None
    with file:
        stored = {key.removesuffix("_features") for key in file if key.endswith("_features")}
        keys = _match(images, stored, path)
        fields = [f for f in ("boxes", "labels", "scenes") if any(f"{k}_{f}" in file for k in keys)]
        recipe = json.loads(file.attrs.get("recipe", "null"))
        names = {}
        for field, attribute in _NAME_ATTRIBUTES.items():
            if field in fields and attribute not in file.attrs:
                raise UserError(f"{path} has {field} but no root attribute {attribute}. Add it.")
            if field in fields:
                names[field] = tuple(np.asarray(file.attrs[attribute]).astype(str).tolist())
    sources = dict.fromkeys(["features", *fields], recipe)
    return FeatureStream(str(path), _entries(path, images, keys, fields), sources, names)


def _match(images: Sequence[CaptionedImage], stored: set[str], path: Path) -> list[str]:
    """Each image's key: its file's stem, its file name or its id, by one rule for all."""
    rules = [
        [PurePath(image.file_name).stem for image in images],
        [image.file_name for image in images],
        [str(image.id) for image in images],
    ]
    keys = max(rules, key=lambda rule: len(stored.intersection(rule)))
    missing = [
        image.file_name for image, key in zip(images, keys, strict=True) if key not in stored
    ]
    if missing:
        raise UserError(
            f"{path} has no features for {len(missing):,} of the {len(images):,} images: "
            f"{some_of(missing)}. Its keys look like: {some_of(sorted(stored), 3)}. "
            "Extract features for those images, or take them out of the captions file."
        )
    return keys


def _entries(
    path: Path, images: Sequence[CaptionedImage], keys: Sequence[str], fields: Sequence[str]
) -> Iterator[ImageFeatures]:
    needed = ["features", *fields, *(["size"] if "boxes" in fields else [])]
    with h5py.File(path) as file:
        for image, key in zip(images, keys, strict=True):
            try:
                arrays = {field: file[f"{key}_{field}"][()] for field in needed}
            except KeyError:
                raise UserError(
                    f"{path}, image {key}: each image needs all of {', '.join(needed)}. "
                    "Extract this one again."
                ) from None
            size = None
            if "boxes" in arrays:
                width, height = arrays.pop("size").tolist()
                size = (int(width), int(height))
                arrays["boxes"] = arrays["boxes"] / np.array(size * 2, np.float32)
            yield ImageFeatures(image, Example(**arrays), size)
