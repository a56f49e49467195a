"""Parquet files as tables, and the photos that they hold, as Hugging Face's datasets do."""

import contextlib
import functools
import hashlib
import itertools
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import check_size
from input_pipeline.readers.tables.columns import Wanted, named
from input_pipeline.readers.tables.table import HeldPhoto, Record, Table

MAGIC = b"PAR1"
_PHOTO_MAGIC = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF|II[*+]\0|MM\0[*+]|BM....\0|....ftyp", re.S
)
_NAME_KEYS = ("path", "file_name", "filename", "name", "id")  # beside a photo's bytes
_BATCH = 16  # photos that are unpacked at once
_KEPT = 128  # the last photos stay, as threads ask for them a little out of order

_Place: TypeAlias = tuple[Path, int, int]  # a file, a row group, and a row in that


class PhotoCursor:
    """Reads the photos of any number of files. In their order, it unpacks each photo once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[_Place, bytes] = {}
        self._rest: Iterator[tuple[_Place, bytes]] = iter(())  # of the row group that is open

    def read(self, head: str, place: _Place) -> bytes:
        with self._lock:
            last = next(reversed(self._kept), None)
            if place not in self._kept and not (last and last[:2] == place[:2] and last < place):
                self._rest = _photos(place[0], head, place[1])
            try:
                while place not in self._kept:
                    own, content = next(self._rest)
                    self._kept.pop(own, None)
                    self._kept[own] = content
                    if len(self._kept) > _KEPT:
                        del self._kept[next(iter(self._kept))]
            except (UserError, StopIteration) as error:
                self._kept.clear()
                raise ValueError(f"{place[0]} has changed since it was opened. {error}") from None
            return self._kept[place]


def read_parquet(path: Path, wanted: Wanted, cursor: PhotoCursor) -> Table:
    """Photos are marked by a digest, which stays when rows are added or shards are cut anew."""
    records: list[Record] = []
    with _opened(path) as file:
        # Python cannot hold every time stamp, and none is a name or a caption.
        heads = [field.name for field in file.schema_arrow if "timestamp" not in str(field.type)]
        facts = (head for name in wanted.facts for head in named(name, file.schema_arrow.names))
        heads = list(dict.fromkeys([*heads, *facts]))
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        texts = [n for n, leaf in enumerate(file.schema) if leaf.logical_type.type != "NONE"]
        check_size(path, sum(g.column(n).total_uncompressed_size for g in groups for n in texts))
        first = list(itertools.islice(_rows(file, range(len(groups)), heads), _BATCH))
        held = [h for h in heads if any(_PHOTO_MAGIC.match(_bytes_in(row[h])) for row in first)]
        head = _photo_head(held, wanted, path) if held else ""
        is_named = wanted.names_image(set(heads) - {head}) and not named(wanted.image, [head])
        for group in range(len(groups)):
            for row, cells in enumerate(_rows(file, [group], heads)):
                photo = None
                if content := _bytes_in(cell := cells.pop(head, None)):
                    read = functools.partial(cursor.read, head, (path, group, row))
                    photo = HeldPhoto(hashlib.sha256(content).hexdigest()[:16], read)
                name = next(filter(None, map(_record(cell).get, _NAME_KEYS)), None)
                if head and (name or not is_named):
                    cells[head] = name or (photo and photo.mark)
                where = f"{path}, row {len(records) + 1}"
                records.append(Record(where, _decoded(cells), photo=photo))
        return Table(
            records, file.schema_arrow.names, image_head=None if is_named else head or None
        )


def _photo_head(heads: Sequence[str], wanted: Wanted, path: Path) -> str:
    fitting = named(wanted.image, heads) or [h for h in heads if wanted.names_image([h])] or heads
    if len(fitting) > 1:
        raise UserError(
            f"{path}: the photos could be in {' or '.join(map(repr, fitting))}. "
            "Say which with --image-column."
        )
    return fitting[0]


def _rows(file: Any, groups: Sequence[int], heads: Sequence[str]) -> Iterator[dict[str, Any]]:
    for batch in file.iter_batches(_BATCH, list(groups), heads, use_threads=False):
        yield from batch.to_pylist()


def _photos(path: Path, head: str, group: int) -> Iterator[tuple[_Place, bytes]]:
    with _opened(path) as file:
        for row, cells in enumerate(_rows(file, [group], [head])):
            yield (path, group, row), _bytes_in(cells[head])


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}). Download it again.") from None


def _record(cell: Any) -> dict[str, Any]:
    """A photo lies bare or in a record, and either may be in a list of one."""
    cell = cell[0] if isinstance(cell, list) and len(cell) == 1 else cell
    return cell if isinstance(cell, dict) else {"bytes": cell}


def _bytes_in(cell: Any) -> bytes:
    return next((value for value in _record(cell).values() if isinstance(value, bytes)), b"")


def _decoded(value: Any) -> Any:
    """Older programs wrote text as bare bytes. Of other bytes, only the first are kept."""
    if isinstance(value, dict):
        return {key: _decoded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_decoded, value))
    with contextlib.suppress(UnicodeError):
        return value.decode() if isinstance(value, bytes) else value
    return value[:4]
