"""Chooses each file's reader from its content."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py

from input_pipeline.errors import UserError
from input_pipeline.readers import sgb
from input_pipeline.readers.array_folder import read_feature_folder
from input_pipeline.readers.coco import read_coco
from input_pipeline.readers.columns import ColumnNames
from input_pipeline.readers.feature_file import REGION_FIELDS, read_feature_file
from input_pipeline.readers.flickr_tokens import is_token_file, read_flickr_tokens
from input_pipeline.readers.graph_lines import read_graph_lines
from input_pipeline.readers.json_records import json_lines, read_records
from input_pipeline.readers.karpathy import read_karpathy
from input_pipeline.readers.numpy_files import NPY_MAGIC, ZIP_MAGIC
from input_pipeline.readers.plain_text import parse_json
from input_pipeline.readers.records import CaptionedImage, Report, RowFile
from input_pipeline.readers.region_tsv import read_region_tsv
from input_pipeline.readers.scene_file import read_scene_file
from input_pipeline.readers.sgae import read_sgae
from input_pipeline.readers.table import find_header, read_table

_JSON_START = re.compile(r"\s*(\{|\[\s*[{\]])")


def caption_entries(
    path: Path, text: str, names: ColumnNames, report: Report
) -> list[CaptionedImage] | None:
    """An entry for each image, or None if the text is in no captions format."""
    if _JSON_START.match(text):
        return _json_entries(path, text, names, report)
    if header := find_header(text, names):
        return _grouped(read_table(path, text, header, report))
    if is_token_file(text):
        return _grouped(read_flickr_tokens(path, text, report))
    return None


def _json_entries(
    path: Path, text: str, names: ColumnNames, report: Report
) -> list[CaptionedImage]:
    try:
        document = parse_json(text, object_hook=_without_tokens)
    except ValueError as error:
        if not _is_json_lines(text, error):
            raise UserError(
                f"{path} is not whole JSON ({error}). Mend it there, or download it again."
            ) from None
        return _grouped(read_records(json_lines(path, text, report), names, report))
    if isinstance(document, dict) and isinstance(images := document.get("images"), list):
        if any(isinstance(image, dict) and "sentences" in image for image in images):
            return list(read_karpathy(path, images, report))
        return list(read_coco(path, document, report))
    records = document if isinstance(document, list) else [document]
    placed = ((f"{path}, record {number}", record) for number, record in enumerate(records, 1))
    return _grouped(read_records(placed, names, report))


def _without_tokens(record: dict[str, Any]) -> dict[str, Any]:
    """Karpathy's own tokens go unused, and would take most of the memory."""
    record.pop("tokens", None)
    return record


def _is_json_lines(text: str, error: ValueError) -> bool:
    more_follows = isinstance(error, json.JSONDecodeError) and error.msg == "Extra data"
    return more_follows or re.match(r"\s*\{[^\n]+\s+^\{", text, re.MULTILINE) is not None


def _grouped(rows: Iterable[CaptionedImage]) -> list[CaptionedImage]:
    """Join the rows of one image. Rows that disagree on its split stay apart, to be refused."""
    groups: dict[tuple[object, ...], list[CaptionedImage]] = {}
    for row in rows:
        groups.setdefault((row.id, row.file_name, row.split), []).append(row)
    return [
        dataclasses.replace(group[0], captions=tuple(c for row in group for c in row.captions))
        for group in groups.values()
    ]


def open_features(path: Path, opened: contextlib.ExitStack) -> RowFile:
    if path.is_dir():
        return read_feature_folder(path)
    head = _head(path)
    if h5py.is_hdf5(path):
        return read_feature_file(path, REGION_FIELDS, opened)
    if b"\t" in head and b"\0" not in head and not head.startswith((NPY_MAGIC, ZIP_MAGIC)):
        return read_region_tsv(path)
    raise UserError(
        f"{path} is not a feature file: it starts with {head[:16]!r}. Give a bottom-up or LXMERT "
        "TSV, an HDF5 file, or a folder of <image>.npz or .npy files. Unpack archives first."
    )


def open_graphs(path: Path, names_file: Path | None, encoding: str, report: Report) -> RowFile:
    if (path / sgb.PREDICTIONS).is_file():
        return sgb.read_sgb(path / sgb.PREDICTIONS, names_file)
    if path.is_dir():
        return read_sgae(path, names_file)
    head = _head(path)
    if head.startswith((NPY_MAGIC, ZIP_MAGIC)):
        raise UserError(f"{path} is one NumPy file or archive. Give --graphs a folder of graphs.")
    if re.match(rb'\s*\{\s*"\d+"', head):
        return sgb.read_sgb(path, names_file)
    if re.match(rb'\s*\{\s*"(idx_to_files|ind_to_)', head):
        return sgb.read_sgb(path.with_name(sgb.PREDICTIONS), path)
    return read_graph_lines(path, encoding, report)


def open_scenes(path: Path, opened: contextlib.ExitStack) -> RowFile:
    if h5py.is_hdf5(path):
        return read_feature_file(path, ["scenes"], opened)
    return read_scene_file(path)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)
