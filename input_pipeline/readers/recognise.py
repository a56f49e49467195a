"""Chooses the reader of a file of features, graphs or scenes from its content."""

import contextlib
import re
from pathlib import Path

import h5py

from input_pipeline.errors import UserError
from input_pipeline.readers import sgb
from input_pipeline.readers.array_folder import read_feature_folder
from input_pipeline.readers.feature_file import REGION_FIELDS, read_feature_file
from input_pipeline.readers.graph_lines import read_graph_lines
from input_pipeline.readers.numpy_files import NPY_MAGIC, ZIP_MAGIC
from input_pipeline.readers.records import ReadingReport, RowFile
from input_pipeline.readers.region_tsv import read_region_tsv
from input_pipeline.readers.scene_file import read_scene_file
from input_pipeline.readers.sgae import read_sgae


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


def open_graphs(
    path: Path, names_file: Path | None, encoding: str, report: ReadingReport
) -> RowFile:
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
