"""Rows of cells as a table, with a header or without, be they lines, a sheet or JSON lists."""

from collections.abc import Iterable, Sequence
from typing import Any

from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import UNNAMED, ColumnNames
from input_pipeline.readers.tables.contents import holds_names, holds_photos
from input_pipeline.readers.tables.table import Record, Table

HEADER_ROWS = 20  # a header may stand under titles, within this many rows


def known_header(rows: Sequence[Sequence[str]], names: ColumnNames) -> int | None:
    """The position of the row whose words show it to be the header, if there is one."""
    for position, row in enumerate(rows[: 1 if names.numbers else None]):
        if names.fit(row):
            return position
    first = [cell for cell in rows[0] if cell]
    is_numbered = first == list(map(str, range(len(first))))  # by pandas, for want of names
    is_known = names.names_image(first) or (names.role != "splits" and names.names_caption(first))
    return 0 if (is_numbered or is_known) and len(first) > 1 else None


def starts_with_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whatever its words, the row above a column of photos is a header."""
    return any(
        holds_photos(cells) and not holds_names([head]) for head, *cells in zip(*rows, strict=False)
    )


def read_rows(
    placed: Sequence[tuple[str, Sequence[Any]]], names: ColumnNames, report: ReadingReport
) -> Table:
    """Of rows whose cells are already told apart, each with its place."""
    rows = [(where, cells) for where, cells in placed if trimmed(cells)]
    if not rows:
        return Table([])
    first = [list(map(str, cells)) for _, cells in rows[:HEADER_ROWS]]
    header = [""] * max(len(cells) for _, cells in rows)
    if (position := known_header(first, names)) is not None or starts_with_header(first):
        for where, _ in rows[: position or 0]:
            report.leave_out("lines above the header", where)
        header, rows = first[position or 0], rows[(position or 0) + 1 :]
    elif names.role == "splits" and len(header) == 1:
        header = ["image"]
    return grid_table(header, ((w, [*c, *[""] * (len(header) - len(c))]) for w, c in rows))


def grid_table(header: Sequence[str], rows: Iterable[tuple[str, Sequence[Any]]]) -> Table:
    """From each row's place and cells. Cells past the header are not read."""
    heads: list[str] = []
    for number, head in enumerate(header, 1):
        name = head or f"{UNNAMED}{number}"
        heads.append(name + " " * sum(other.rstrip() == name for other in heads))
    repeated = trimmed(header)  # as in tables that were joined
    records = [
        Record(where, dict(zip(heads, cells, strict=False)))
        for where, cells in rows
        if trimmed(cells) not in ([], repeated)
    ]
    return Table(records, is_grid=True)


def trimmed(cells: Sequence[Any]) -> list[Any]:
    """Spreadsheets pad rows with empty cells."""
    kept = list(cells)
    while kept and kept[-1] in ("", None):
        kept.pop()
    return kept
