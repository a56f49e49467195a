"""Parquet files as tables, and the photos that they hold, as Hugging Face's datasets do."""

import collections
import contextlib
import functools
import hashlib
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import check_size
from input_pipeline.readers.tables.columns import Wanted, name_in, named
from input_pipeline.readers.tables.table import HeldPhoto, Record, Table

MAGIC = b"PAR1"
_PHOTO_MAGIC = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF|II[*+]\0|MM\0[*+]|BM|(?s:....)ftyp")
_BATCH = 16  # photos that are unpacked at once
_KEPT = 128  # the last photos stay, as threads ask for them a little out of order


class PhotoCursor:
    """Reads the photos of any number of files. In their order, it unpacks each photo once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: collections.OrderedDict[object, bytes | None] = collections.OrderedDict()
        self._group: tuple[Path, int] | None = None
        self._next = 0  # the row of that group which `_rest` gives next
        self._rest: Iterator[bytes | None] = iter(())

    def read(self, path: Path, leaf: str, group: int, row: int) -> bytes:
        """`row` counts from the start of its row group."""
        with self._lock:
            if (path, group, row) not in self._kept:
                self._advance(path, leaf, group, row)
            return self._kept[path, group, row] or b""

    def _advance(self, path: Path, leaf: str, group: int, row: int) -> None:
        if self._group != (path, group) or row < self._next:
            self._group, self._next, self._rest = (path, group), 0, _photos(path, leaf, group)
        try:
            while self._next <= row:
                self._kept[path, group, self._next] = next(self._rest)
                self._kept.move_to_end((path, group, self._next))
                self._next += 1
                if len(self._kept) > _KEPT:
                    self._kept.popitem(last=False)
        except (UserError, StopIteration) as error:
            self._group = None
            raise ValueError(f"{path} has changed since it was opened. {error}") from None


def read_parquet(path: Path, wanted: Wanted, cursor: PhotoCursor) -> Table:
    with _opened(path) as file:
        first = {n: _first_cells(file, leaf) for n, leaf in enumerate(file.schema)}
        leaves = {n: leaf.path for n, leaf in enumerate(file.schema) if _is_text(first[n])}
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        check_size(path, sum(g.column(n).total_uncompressed_size for g in groups for n in leaves))
        table = file.read(list(leaves.values()))
        photo_leaves = {
            next(iter(first[n][0])): leaf.path
            for n, leaf in enumerate(file.schema)
            if any(_PHOTO_MAGIC.match(_bytes_in(cell) or b"") for cell in first[n])
        }
        heads = file.schema_arrow.names
    columns: dict[str, list[Any]] = {}
    for head, column in zip(table.column_names, table.columns, strict=True):
        # Python cannot hold every time stamp, and none is a name or a caption.
        with contextlib.suppress(ValueError, OverflowError):
            columns[head] = _decoded(column.to_pylist())
    photos: Sequence[HeldPhoto | None] = [None] * table.num_rows
    image_head = None
    if photo_leaves:
        head = _photo_head(list(photo_leaves), wanted, path)
        photos = list(_held(path, photo_leaves[head], len(groups), cursor))
        paths = list(map(name_in, columns.pop(head, [None] * len(photos))))
        is_named = wanted.names_image(columns) and not named(wanted.image, [head])
        if any(paths) or not is_named:
            columns[head] = [own or (p and p.mark) for own, p in zip(paths, photos, strict=True)]
        image_head = None if is_named else head
    records = [
        Record(f"{path}, row {n + 1}", {h: columns[h][n] for h in heads if h in columns}, photo=p)
        for n, p in enumerate(photos)
    ]
    return Table(records, is_grid=True, image_head=image_head)


def _photo_head(heads: Sequence[str], wanted: Wanted, path: Path) -> str:
    fitting = named(wanted.image, heads) or [h for h in heads if wanted.names_image([h])] or heads
    if len(fitting) > 1:
        raise UserError(
            f"{path}: the photos could be in {' or '.join(map(repr, fitting))}. "
            "Say which with --image-column."
        )
    return fitting[0]


def _held(path: Path, leaf: str, groups: int, cursor: PhotoCursor) -> Iterator[HeldPhoto | None]:
    """Marked by a digest, which stays the same when rows are added or shards are cut anew."""
    for group in range(groups):
        for row, content in enumerate(_photos(path, leaf, group)):
            read = functools.partial(cursor.read, path, leaf, group, row)
            yield HeldPhoto(hashlib.sha256(content).hexdigest()[:16], read) if content else None


def _photos(path: Path, leaf: str, group: int) -> Iterator[bytes | None]:
    with _opened(path) as file:
        for batch in file.iter_batches(_BATCH, [group], [leaf], use_threads=False):
            yield from map(_bytes_in, batch.to_pylist())


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}). Download it again.") from None


def _first_cells(file: Any, leaf: Any) -> list[dict[str, Any]]:
    """Of a column of bare bytes, which may be photos, or text that an older program wrote."""
    is_bare = (leaf.physical_type, leaf.logical_type.type) == ("BYTE_ARRAY", "NONE")
    batch = next(file.iter_batches(_BATCH, columns=[leaf.path]), None) if is_bare else None
    return [] if batch is None else list(batch.to_pylist())


def _is_text(cells: Sequence[Any]) -> bool:
    try:
        _decoded(cells)
    except UnicodeError:
        return False
    return True


def _bytes_in(cell: Any) -> bytes | None:
    """A photo may lie in a record, or in a list of one."""
    while isinstance(cell, dict | list) and len(cell) == 1:
        (cell,) = cell.values() if isinstance(cell, dict) else cell
    return cell if isinstance(cell, bytes) else None


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decoded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode() if isinstance(value, bytes) else value
