"""Bottom-up and LXMERT TSV files: an image on each line, with its arrays in base64."""

import codecs
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pybase64
from tqdm import tqdm

from input_pipeline.errors import UserError
from input_pipeline.readers.records import ArrayRow, Arrays, RowFile
from input_pipeline.readers.validation import MAX_ROW_BYTES

_BOTTOM_UP = ("id", "width", "height", "count", "boxes", "features")
_LXMERT = ("id", "height", "width", "labels", "", "", "", "count", "boxes", "features")
_COLUMNS_OF_COUNT = {len(columns): columns for columns in (_BOTTOM_UP, _LXMERT)}
# LXMERT's labels are lines of the detector's objects_vocab.txt, which the file does not carry.
_LXMERT_LABELS = tuple(str(number) for number in range(1600))
_HEADER_IDS = ("image_id", "img_id")
_BUFFER_BYTES = 2**23  # several rows, as `readline` is slow on one that runs past its buffer


def read_region_tsv(path: Path) -> RowFile:
    """Find every row first, so that ids which match nothing are refused before the long work."""
    rows = list(_find_rows(path))
    if not rows:
        raise UserError(f"{path} is empty. Download or extract it again.")
    return RowFile(path, rows, names={"labels": _LXMERT_LABELS})


def _find_rows(path: Path) -> Iterator[ArrayRow]:
    start, size = 0, path.stat().st_size
    progress = tqdm(desc=path.name, total=size, unit="B", unit_scale=True, disable=None)
    with path.open("rb", _BUFFER_BYTES) as file, progress:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES + 1), b""), 1):
            head = line[:256].removeprefix(codecs.BOM_UTF8)
            key = head.partition(b"\t")[0].decode(errors="replace").strip()
            where = f"{path}, line {number}"
            if len(line) > MAX_ROW_BYTES:
                raise UserError(
                    f"{where}, image {key:.40}: the row is past the limit of {MAX_ROW_BYTES:,} "
                    "bytes. Check that the file has its line ends, or keep fewer regions."
                )
            if head.strip() and key.lower() not in _HEADER_IDS:
                yield ArrayRow(key, where, functools.partial(_read_row, path, start, len(line)))
            start += len(line)
            progress.update(len(line))


def _read_row(path: Path, start: int, length: int) -> Arrays:
    with path.open("rb") as file:
        file.seek(start)
        others, _, features = file.read(length).rstrip().rpartition(b"\t")
    cells = [*others.split(b"\t"), features]  # `split` is slow over the long last cell
    if cells[-1] == b"0":  # the count, followed by empty cells
        raise ValueError("it has no regions. Extract it again, with the whole image as one.")
    try:
        if len(cells) not in _COLUMNS_OF_COUNT:
            raise ValueError(f"{len(cells)} columns, where bottom-up has 6 and LXMERT 10")
        row = dict(zip(_COLUMNS_OF_COUNT[len(cells)], cells, strict=True))
        count = int(row["count"])
        arrays = {
            "size": np.array([float(row["width"]), float(row["height"])]),
            "boxes": _decode(row["boxes"], "<f4").reshape(count, 4),
            "features": _decode(row["features"], "<f4").reshape(count, -1),
        }
        if "labels" in row:
            arrays["labels"] = _decode(row["labels"], "<i8")
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"the row is truncated or corrupt ({error!s:.100}). Download or extract it again."
        ) from None
    return arrays


def _decode(cell: bytes, dtype: str) -> np.ndarray:
    if cell.startswith(b"b'"):  # what the original extractor writes under Python 3
        cell = cell[2:].removesuffix(b"'")
    return np.frombuffer(pybase64.b64decode(cell, validate=True), dtype)
