"""Writes each image's regions as they stream past, and remembers what later steps need of them."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from input_pipeline.building.near_copies import Looks
from input_pipeline.concepts import pool
from input_pipeline.data import store
from input_pipeline.data.assets import Assets
from input_pipeline.data.features import crc, digest
from input_pipeline.errors import UserError
from input_pipeline.photos.completion import Completer
from input_pipeline.photos.extractor import starts_with_whole
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ReadingReport, Size
from input_pipeline.readers.validation import checked


class Regions(NamedTuple):
    file: Path  # of the features
    rows: list[int]  # the images that had features, which are all that the rest are of
    pooled: np.ndarray  # [images, F]
    wholes: np.ndarray  # the first region's features where it is the whole photo; else `pooled`
    arrays: dict[str, np.ndarray]  # those that are still to write
    sizes: list[Size | None]
    contents: list[str]  # a digest of all of an image's arrays
    twins: np.ndarray

    def features(self, row: int) -> np.ndarray:
        """Read back from the disk."""
        (first, last), width = self.arrays["region_spans"][row], self.pooled.shape[1]
        count, start = (last - first) * width, self.arrays["feature_starts"][row]
        stored = np.fromfile(self.file, "<f2", count, offset=start * self.pooled[0].nbytes)
        return stored.reshape(-1, width)


def write_regions(
    writer: store.ArrayWriter,
    images: Sequence[CaptionedImage],
    features: FeatureStream,
    width: int | None,
    report: ReadingReport,
) -> Regions:
    """Features are stored in the order that they come in; spans say where each image's are."""
    row_of = {image.id: row for row, image in enumerate(images)}
    complete = Completer(Assets.of(writer.folder), features.sources, features.names).complete
    has_wholes = starts_with_whole(features.sources["features"])
    pooled = wholes = np.zeros((0, 0), np.float16)
    sizes: dict[int, Size | None] = {}
    contents: dict[int, str] = {}
    looks = Looks(features.sources["features"], len(images))
    arrays: dict[str, np.ndarray] = {
        "region_spans": np.zeros((len(images), 2), np.int64),
        "relation_spans": np.zeros((len(images), 2), np.int64),
        "feature_starts": np.zeros(len(images), np.int64),
        "digests": np.zeros(len(images), np.uint64),
        "crcs": np.zeros(len(images), np.uint32),
        "sketches": looks.sketches,
    }
    if "scenes" in features.names:
        arrays["scenes"] = np.zeros((len(images), len(features.names["scenes"])), np.float32)
    regions, labels = 0, list[np.ndarray]()
    entries = tqdm(features.entries, "features", len(images), unit="image", disable=None)
    for image, example, size, start in entries:
        row = row_of[image.id]
        where = f"{features.where}, image {image.id} ({image.file_name})"
        example = checked(example, width, features.names, where)
        if not contents:
            width = example.features.shape[1]
            pooled, wholes = (np.zeros((len(images), width), np.float16) for _ in range(2))
        lacking = [f for f in ("relations", "scenes") if getattr(example, f) is None]
        example = complete(example, features.sources.keys() & lacking)

        if features.file is None:
            start, _ = writer.append("features", example.features)
        arrays["feature_starts"][row] = start
        arrays["region_spans"][row] = regions, regions + len(example.features)
        regions += len(example.features)
        if example.boxes is not None:
            writer.append("boxes", example.boxes)
        if example.labels is not None:
            labels.append(example.labels)
        if example.relations is not None:
            arrays["relation_spans"][row] = writer.append("relations", example.relations)
        if example.scenes is not None:
            arrays["scenes"][row] = example.scenes
        arrays["digests"][row], arrays["crcs"][row] = (f(example.features) for f in (digest, crc))
        singles = example.features.astype(np.float32)
        looks.add(row, singles, example.boxes)
        pooled[row] = pool(singles)
        if has_wholes:
            wholes[row] = example.features[0]
        parts = (example.features, example.boxes, example.labels, example.relations, example.scenes)
        content = hashlib.sha256(b"".join(part.tobytes() for part in parts if part is not None))
        sizes[row], contents[row] = size, content.hexdigest()

    file = writer.folder / store.FEATURES
    if features.file is not None:
        try:
            os.link(features.file, file)
        except OSError:  # another disk, or one without links
            shutil.copyfile(features.file, file)
    if not (rows := sorted(contents)):
        first = report.left_out.get("bad rows", ["It is empty."])[0]
        raise UserError(f"{features.where} has no row that can be used. {first}")
    arrays = {name: array[rows] for name, array in arrays.items()}
    arrays |= {"labels": np.concatenate(labels)} if labels else {}
    writer.flush()
    pooled = pooled[rows]
    wholes = wholes[rows] if has_wholes else pooled
    in_order = [sizes[n] for n in rows], [contents[n] for n in rows]
    return Regions(file, rows, pooled, wholes, arrays, *in_order, looks.twins(rows))
