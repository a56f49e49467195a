"""Excel workbooks as tables."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import check_size
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import Wanted, has_words
from input_pipeline.readers.tables.grids import GridRow, read_rows, trimmed
from input_pipeline.readers.tables.table import Table, joined

MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xls too, so that its refusal says what to do


def read_workbook(path: Path, wanted: Wanted, report: ReadingReport) -> Table:
    """Sheets without a known header are passed over, if another has one."""
    try:
        sheets = dict(_sheets(path, report))
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile or the XML parser raises
        raise UserError(
            f"{path} cannot be read as an Excel workbook ({error}). "
            "Save it again as .xlsx or CSV, or unpack it if it is an archive."
        ) from None
    parts = {title: read_rows(rows, wanted, report) for title, rows in sheets.items()}
    parts = {title: part for title, part in parts.items() if part.records}
    unknown = [
        title for title, part in parts.items() if not wanted.names_image(part.records[0].cells)
    ]
    if len(unknown) < len(parts) and not wanted.by_number:
        for title in unknown:
            del parts[title]
            report.leave_out("sheets with no known header", f"{path}, sheet {title}")
    return joined(parts) if parts else Table([])


def _sheets(path: Path, report: ReadingReport) -> Iterator[tuple[str, list[GridRow]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(m.file_size for m in archive.infolist() if ".xml" in m.filename))
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            where = f"{path}, sheet {sheet.title}"
            if sheet.sheet_state == "visible":
                yield sheet.title, _shown_rows(sheet, where, report)
            else:
                report.leave_out("hidden sheets", where)


def _shown_rows(sheet: Any, where: str, report: ReadingReport) -> list[GridRow]:
    """Hidden columns of ids or splits are still read: without its splits, test would train."""
    hidden_rows, hidden_columns = _hidden(sheet)
    sheet.reset_dimensions()  # some programs state them wrongly
    rows = {}
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if (cells := list(map(_as_typed, trimmed(values)))) and number in hidden_rows:
            report.leave_out("hidden rows", f"{where}, row {number}")
        elif cells:
            rows[number] = cells
    for n in range(max(map(len, rows.values()), default=0)):
        having = [cells for cells in rows.values() if n + 1 in hidden_columns and n < len(cells)]
        if has_words([cells[n] for cells in having[1:]]):
            report.leave_out("hidden columns", f"{where}, column {n + 1}")
            for cells in having:
                cells[n] = ""
    return [GridRow(f"{where}, row {number}", cells) for number, cells in rows.items()]


def _hidden(sheet: Any) -> tuple[set[int], set[int]]:
    """Rows and columns, from 1. openpyxl tells them only of a sheet that it holds in memory."""
    from openpyxl.xml.functions import iterparse

    rows: set[int] = set()
    columns: set[int] = set()
    number = 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            is_hidden = element.get("hidden") in ("1", "true")
            if element.tag.endswith("}row"):
                number = int(element.get("r", number + 1))
                rows.update([number] * is_hidden)
            elif element.tag.endswith("}col") and is_hidden:
                first, last = (min(int(element.get(end)), 2**14) for end in ("min", "max"))
                columns.update(range(first, last + 1))
            element.clear()
    return rows, columns


def _as_typed(cell: object) -> str:
    """As in a CSV file. Excel keeps 15 digits, so a longer id is left as a float, to match none."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return f"{cell:.0f}"
    # Only line breaks and "_" are still escaped here: tile_x1024_y0.png is a name.
    text = "" if cell is None else str(cell)
    return re.sub("_x(000[ABD]|005F)_", lambda code: chr(int(code[1], 16)), text).strip()
