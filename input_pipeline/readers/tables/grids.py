"""Rows of cells as a table, with a header or without, be they lines, a sheet or JSON lists."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import UNNAMED, Wanted, holds_names, holds_photos
from input_pipeline.readers.tables.table import Record, Table

HEADER_ROWS = 20  # a header may stand under titles, within this many rows


class GridRow(NamedTuple):
    where: str
    cells: Sequence[Any]
    text: str = ""  # as written, if it was a line


def split_header(
    rows: Sequence[GridRow], wanted: Wanted, report: ReadingReport
) -> tuple[GridRow | None, Sequence[GridRow]]:
    """The header, if there is one, and the rows below it."""
    top = [list(map(str, row.cells)) for row in rows[:HEADER_ROWS]]
    for position, cells in enumerate(top[: 1 if wanted.by_number else None]):
        if wanted.fit(cells):
            for title in rows[:position]:
                report.leave_out("lines above the header", title.where)
            return rows[position], rows[position + 1 :]
    first = [cell for cell in top[0] if cell]
    is_numbered = first == list(map(str, range(len(first))))  # by pandas, for want of names
    is_known = is_numbered or wanted.names_image(first) or wanted.names_caption(first)
    columns = zip(*top, strict=False)
    is_above_photos = any(holds_photos(c) and not holds_names([head]) for head, *c in columns)
    return (rows[0], rows[1:]) if is_above_photos or (is_known and first[1:]) else (None, rows)


def read_rows(rows: Iterable[GridRow], wanted: Wanted, report: ReadingReport) -> Table:
    """Of rows in which a missing cell is an empty one."""
    if not (filled := [row for row in rows if trimmed(row.cells)]):
        return Table([])
    header, below = split_header(filled, wanted, report)
    heads = list(map(str, header.cells)) if header else [""] * max(len(r.cells) for r in below)
    return grid_table(
        heads, (GridRow(row.where, [*row.cells, *[""] * len(heads)]) for row in below)
    )


def grid_table(header: Sequence[str], rows: Iterable[GridRow]) -> Table:
    """Cells past the header are not read."""
    heads: list[str] = []
    for number, head in enumerate(header, 1):
        name = head or f"{UNNAMED}{number}"
        heads.append(name + " " * sum(other.rstrip() == name for other in heads))
    repeated = trimmed(header)  # as in tables that were joined
    records = [
        Record(row.where, dict(zip(heads, row.cells, strict=False)))
        for row in rows
        if trimmed(row.cells) not in ([], repeated)
    ]
    return Table(records, is_grid=True)


def trimmed(cells: Sequence[Any]) -> list[Any]:
    """Spreadsheets pad rows with empty cells."""
    kept = list(cells)
    while kept and kept[-1] in ("", None):
        kept.pop()
    return kept
