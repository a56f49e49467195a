"""Keys inside a record's cells, which are named by dotted paths such as thumbnail.alt_text."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from input_pipeline.readers.tables.table import Record, Table

# VizWiz's own tools leave such captions out.
REASON_OF_FLAG = {"is_rejected": "rejected captions", "is_precanned": "canned captions"}
_MAX_DEPTH = 16


def with_paths(table: Table, paths: Sequence[str]) -> Table:
    """With a column for each dotted path that leads anywhere.

    Where two go through one list, as images.src and images.alt do, each of its items is a row.
    """
    keys_of = {
        path: keys
        for path in paths
        if len(keys := re.findall(r"[^.\[\]]+", path)) > 1
        if any(_values_at(record.cells, keys) for record in table.records)
    }
    if not keys_of:
        return table
    pairs = zip(*keys_of.values(), strict=False) if len(keys_of) > 1 else ()
    shared = [key for key, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]

    def rows(record: Record) -> Iterator[Record]:
        for item in _values_at(record.cells, shared):
            found = {path: _values_at(item, keys[len(shared) :]) for path, keys in keys_of.items()}
            cells = {path: own[0] if len(own) == 1 else own for path, own in found.items()}
            yield record._replace(cells={**record.cells, **cells})

    return table._replace(records=[row for record in table.records for row in rows(record)])


def _values_at(cell: Any, keys: Sequence[str]) -> list[Any]:
    """A path goes through every item of a list, unless it numbers one from 0."""
    if isinstance(cell, list) and keys and keys[0].isdecimal():
        return _values_at(cell[int(keys[0]) :][:1], keys[1:])
    if isinstance(cell, list):
        return [value for item in cell for value in _values_at(item, keys)]
    if not keys:
        return [cell]
    if not isinstance(cell, dict) or keys[0] not in cell:
        return []
    return [None] if any(map(cell.get, REASON_OF_FLAG)) else _values_at(cell[keys[0]], keys[1:])


def leaves(path: str, cell: Any, depth: int = _MAX_DEPTH) -> Iterator[tuple[str, Any]]:
    """The path and value of all that lies in the cell at `path`."""
    if not isinstance(cell, dict | list):
        yield path, cell
    elif depth:
        for key in cell:
            inner = (f"{path}.{key}", cell[key]) if isinstance(cell, dict) else (path, key)
            yield from leaves(*inner, depth - 1)
