"""Scene-Graph-Benchmark's predictions, which relate its own boxes rather than our regions."""

import functools
from pathlib import Path
from typing import Any

import ijson
import numpy as np
from tqdm import tqdm

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import describe, parse_json, read_text
from input_pipeline.readers.records import MAX_RELATIONS, ArrayRow, Arrays, RowFile, Size

SOURCE = {"name": "scene-graph-benchmark", "version": 1}
PREDICTIONS, INFO = "custom_prediction.json", "custom_data_info.json"
_SHORT_SIDE, _LONG_SIDE = 600, 1000
_SAME_OBJECT = 0.5  # intersection over union
_CANDIDATES = 256  # of up to 6,320 pairs an image, held until its regions are known
_MALFORMED = (LookupError, TypeError, ValueError, OverflowError)


def read_sgb(path: Path, info_file: Path | None) -> RowFile:
    files, predicates = _read_info(info_file or path.with_name(INFO))
    rows = []
    # The file takes megabytes an image, so it is parsed as a stream.
    with path.open("rb") as file:
        entries = ijson.kvitems(file, "", use_float=True)
        try:
            for key, entry in tqdm(entries, "graphs", len(files), unit="image", disable=None):
                where, name = f"{path}, entry {key}", "?"
                if not key.isdecimal() or int(key) >= len(files):
                    raise ValueError(f"idx_to_files lists only {len(files):,} photos")
                name = files[int(key)]
                rows.append(ArrayRow(name, where, functools.partial(dict, _best_pairs(entry))))
        except (ijson.JSONError, UnicodeError) as error:
            raise UserError(
                f"{path} is truncated or corrupt after {len(rows):,} images "
                f"({str(error).splitlines()[0]}). Copy it again."
            ) from None
        except _MALFORMED as error:
            raise UserError(
                f"{where}, image {name}: {describe(error)}. "
                f"Give the {PREDICTIONS} and {INFO} that one run wrote."
            ) from None
    return RowFile(path, rows, SOURCE, {"relations": predicates})


def _read_info(path: Path) -> tuple[list[str], tuple[str, ...]]:
    try:
        info = parse_json(read_text(path, "utf-8"))
        files, predicates = info["idx_to_files"], info["ind_to_predicates"]
        return [str(name) for name in files], tuple(str(name) for name in predicates[1:])
    except (*_MALFORMED, FileNotFoundError) as error:
        raise UserError(f"{path}: {describe(error)}. Give {INFO} with --graph-names.") from None


def _best_pairs(entry: dict[str, Any]) -> Arrays:
    """Ranked as the benchmark ranks triplets: by the product of their three scores."""
    boxes = np.array(entry["bbox"], np.float32).reshape(len(entry["bbox"]), 4)
    labels = np.array(entry["rel_labels"], np.int16)
    pairs = np.array(entry["rel_pairs"], np.int16).reshape(len(labels), 2)
    if ((pairs < 0) | (pairs >= len(boxes))).any():
        raise ValueError(f"rel_pairs points past its {len(boxes)} boxes")
    box_scores = np.array(entry["bbox_scores"], float).reshape(len(boxes))
    scores = np.array(entry["rel_scores"], float).reshape(len(labels)) * box_scores[pairs].prod(1)
    best = np.argsort(-scores, kind="stable")
    best = best[labels[best] != 0][:_CANDIDATES]  # 0 is "no relation"
    relations = np.stack([pairs[best, 0], labels[best] - 1, pairs[best, 1]], axis=1)
    return {"relations": relations, "own_boxes": boxes}


def onto_regions(graph: Arrays, regions: np.ndarray, size: Size) -> Arrays:
    """Move each end to the region that it overlaps most, and keep the best relation of a pair."""
    scale = min(_SHORT_SIDE / min(size), _LONG_SIDE / max(size))
    boxes = graph["own_boxes"] / (np.array(size * 2) * scale)
    if not (np.abs(boxes - 0.5) <= 0.55).all():
        raise ValueError(
            f"its boxes lie outside a {size[0]} x {size[1]} image resized to {_SHORT_SIDE} pixels. "
            "Check the image's size, and run the benchmark at its usual test size."
        )
    overlap = _intersection_over_union(boxes, regions)
    region_of = np.where(overlap.max(axis=1) >= _SAME_OBJECT, overlap.argmax(axis=1), -1).tolist()
    kept: dict[tuple[int, int], tuple[int, int, int]] = {}
    for subject, predicate, object_ in graph["relations"].tolist():
        pair = region_of[subject], region_of[object_]
        if min(pair) >= 0 and pair[0] != pair[1]:
            kept.setdefault(pair, (pair[0], predicate, pair[1]))
    return {"relations": np.array(list(kept.values())[:MAX_RELATIONS], np.int32)}


def _intersection_over_union(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    starts = np.maximum(first[:, None, :2], second[:, :2])
    shared = (np.minimum(first[:, None, 2:], second[:, 2:]) - starts).clip(0).prod(axis=-1)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=-1) for boxes in (first, second)]
    return shared / (areas[0][:, None] + areas[1] - shared).clip(1e-9)
