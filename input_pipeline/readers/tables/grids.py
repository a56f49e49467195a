"""Rows of cells as a table, with a header or without, be they lines, a sheet or JSON lists."""

import itertools
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from input_pipeline.readers.image_names import looks_like_name
from input_pipeline.readers.records import ReadingReport, split_named
from input_pipeline.readers.tables.columns import Wanted, holds_names, holds_photos
from input_pipeline.readers.tables.table import UNNAMED, Record, Table

HEADER_ROWS = 20  # a header may stand under titles, within this many rows


class GridRow(NamedTuple):
    where: str
    cells: Sequence[Any]
    text: str = ""  # as written, if it was a line


def read_grid(
    rows: Iterable[GridRow], wanted: Wanted, report: ReadingReport, delimiter: str = ""
) -> Table:
    """In lines that were cut at a `delimiter`, a row that is too wide is a bad one."""
    if not (filled := [row for row in rows if _trimmed(row.cells)]):
        return Table([])
    start = _first_row(filled, wanted)
    for title in filled[: max(start - 1, 0)]:
        report.leave_out("lines above the header", title.where)
    # Commas in captions can only widen rows.
    usual = min if delimiter == "," else statistics.mode if delimiter else max
    blank = GridRow("", [""] * usual([len(_trimmed(row.cells)) for row in filled]))
    header, below = filled[start - 1] if start else blank, filled[start:]
    names = list(map(str, _trimmed(header.cells) or header.cells))
    heads: list[str] = []
    for number, head in enumerate(names, 1):
        name = head or f"{UNNAMED}{number}"
        heads.append(name + " " * sum(other.rstrip() == name for other in heads))
    narrowest, records = min((len(row.cells) for row in below), default=0), []
    for row in below:
        is_cut = delimiter == "," and _is_cut_at_comma(row, header, narrowest)
        if delimiter and (is_cut or len(_trimmed(row.cells)) > len(heads)):
            report.bad_row(
                f"{row.where} ({row.text[:60].strip()!r}) has {len(row.cells)} cells where "
                f"{len(heads)} are expected, or a caption that spills into the next. One that "
                f"holds {delimiter!r} or a line break belongs in double quotes. Mend that row."
            )
        elif _trimmed(row.cells) != names:  # a header again, as in tables that were joined
            records.append(Record(row.where, dict(zip(heads, row.cells, strict=False))))
    return Table(records, positions=heads)


def _first_row(rows: Sequence[GridRow], wanted: Wanted) -> int:
    """The position of the first that is no title or header."""
    top = [list(map(str, row.cells)) for row in rows[:HEADER_ROWS]]
    for position, cells in enumerate(top[: 1 if wanted.by_number else None], 1):
        if wanted.fit(cells):
            return position
    first = [cell for cell in top[0] if cell]
    is_numbered = first == list(map(str, range(len(first))))  # by pandas, for want of names
    is_known = is_numbered or wanted.names_image(first) or wanted.names_caption(first)
    columns = zip(*top, strict=False)
    is_above_photos = any(holds_photos(c) and not holds_names([head]) for head, *c in columns)
    return 1 if is_above_photos or (is_known and first[1:]) else 0


def _is_cut_at_comma(row: GridRow, header: GridRow, narrowest: int) -> bool:
    """An unquoted comma pushes the rest of a caption into the next column, unseen if that is empty.

    Tidy files show any one of the three signs, so it takes two.
    """
    signs = (len(row.cells) > len(header.cells)) + (len(row.cells) > narrowest)
    return signs > 0 and any(
        signs + (", " not in header.text and ", ".join(pair) in row.text) > 1
        for pair in itertools.pairwise(row.cells)
        if all(cell and not looks_like_name(cell) and not split_named(cell) for cell in pair)
    )


def _trimmed(cells: Sequence[Any]) -> list[Any]:
    """Spreadsheets pad rows with empty cells."""
    kept = list(cells)
    while kept and kept[-1] in ("", None):
        kept.pop()
    return kept
