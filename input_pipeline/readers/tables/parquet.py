"""Parquet files as tables."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import check_size
from input_pipeline.readers.tables.table import Record, Table

MAGIC = b"PAR1"


def read_parquet(path: Path) -> Table:
    with _opened(path) as file:
        leaves = {n: leaf.path for n, leaf in enumerate(file.schema) if _is_text(file, leaf)}
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(path, sum(g.column(n).total_uncompressed_size for g in groups for n in leaves))
        table = file.read(list(leaves.values()))
    columns = {}
    for head, column in zip(table.column_names, table.columns, strict=True):
        # Python cannot hold every time stamp, and none is a name or a caption.
        with contextlib.suppress(ValueError, OverflowError):
            columns[head] = _decoded(column.to_pylist())
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return Table([Record(f"{path}, row {n}", row) for n, row in enumerate(rows, 1)], is_grid=True)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}). Download it again.") from None


def _is_text(file: Any, leaf: Any) -> bool:
    """Older programs store text as bare bytes, as others do photos."""
    if (leaf.physical_type, leaf.logical_type.type) != ("BYTE_ARRAY", "NONE"):
        return True
    try:
        for batch in file.iter_batches(16, columns=[leaf.path]):
            return bool(_decoded(batch.to_pylist()))
    except UnicodeError:
        pass
    return False


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decoded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode() if isinstance(value, bytes) else value
