"""Keys inside a record's cells, which are named by dotted paths such as thumbnail.alt_text."""

from collections.abc import Iterator, Sequence
from typing import Any

# VizWiz's own tools leave such captions out.
REASON_OF_FLAG = {"is_rejected": "rejected captions", "is_precanned": "canned captions"}
_MAX_DEPTH = 16


def values_at(cell: Any, keys: Sequence[str]) -> list[Any]:
    """A path goes through every item of a list, unless it numbers one from 0."""
    if isinstance(cell, list) and keys and keys[0].isdecimal():
        return values_at(cell[int(keys[0]) :][:1], keys[1:])
    if isinstance(cell, list):
        return [value for item in cell for value in values_at(item, keys)]
    if not keys:
        return [cell]
    if not isinstance(cell, dict) or keys[0] not in cell:
        return []
    return [None] if any(map(cell.get, REASON_OF_FLAG)) else values_at(cell[keys[0]], keys[1:])


def leaves(path: str, cell: Any, depth: int = _MAX_DEPTH) -> Iterator[tuple[str, Any]]:
    """The path and value of all that lies in the cell at `path`."""
    if not isinstance(cell, dict | list):
        yield path, cell
    elif depth:
        for key in cell:
            inner = (f"{path}.{key}", cell[key]) if isinstance(cell, dict) else (path, key)
            yield from leaves(*inner, depth - 1)
