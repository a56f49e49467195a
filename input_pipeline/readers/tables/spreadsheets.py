"""Excel workbooks as tables."""

import collections
import re
import zipfile
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import check_size
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import Wanted, has_words
from input_pipeline.readers.tables.grids import GridRow, read_grid
from input_pipeline.readers.tables.table import Table, joined

MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xls too, so that its refusal says what to do


def read_workbook(path: Path, wanted: Wanted, report: ReadingReport) -> Table:
    """Sheets without a known header are passed over, if another has one."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            check_size(path, sum(m.file_size for m in archive.infolist() if ".xml" in m.filename))
            sheets = openpyxl.load_workbook(file, data_only=True).worksheets
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile or the XML parser raises
        raise UserError(
            f"{path} cannot be read as an Excel workbook ({error}). "
            "Save it again as .xlsx or CSV, or unpack it if it is an archive."
        ) from None
    parts = {}
    for sheet in sheets:
        where = f"{path}, sheet {sheet.title}"
        if sheet.sheet_state != "visible":
            report.leave_out("hidden sheets", where)
        elif (part := read_grid(_shown_rows(sheet, where, report), wanted, report)).records:
            parts[sheet.title] = part
    unknown = [title for title, part in parts.items() if not wanted.names_image(part.positions)]
    if len(unknown) < len(parts) and not wanted.by_number:
        for title in unknown:
            del parts[title]
            report.leave_out("sheets with no known header", f"{path}, sheet {title}")
    return joined(parts) if parts else Table([])


def _shown_rows(sheet: Any, where: str, report: ReadingReport) -> list[GridRow]:
    """Hidden columns of ids or splits are still read: without its splits, test would train."""
    rows: dict[int, dict[int, str]] = collections.defaultdict(dict)
    # iter_rows would make every cell up to the last one that has a style, which may be billions.
    for (number, column), cell in sorted(sheet._cells.items()):
        if cell.value is not None:
            is_share = cell.data_type == "n" and cell.number_format.endswith("%")
            rows[number][column] = f"{100 * cell.value:g}%" if is_share else _as_typed(cell.value)
    for number in [number for number in rows if sheet.row_dimensions[number].hidden]:
        del rows[number]
        report.leave_out("hidden rows", f"{where}, row {number}")
    columns = range(1, max(map(max, rows.values()), default=0) + 1)
    hidden = [own for own in sheet.column_dimensions.values() if own.hidden]
    for column in (n for n in columns if any(own.min <= n <= own.max for own in hidden)):
        if has_words([cells[column] for cells in rows.values() if column in cells][1:]):
            report.leave_out("hidden columns", f"{where}, column {column}")
            rows = {number: cells | {column: ""} for number, cells in rows.items()}
    return [GridRow(f"{where}, row {n}", [rows[n].get(c, "") for c in columns]) for n in rows]


def _as_typed(cell: object) -> str:
    """As in a CSV file. Excel keeps 15 digits, so a longer id is left as a float, to match none."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return f"{cell:.0f}"
    # Only line breaks and "_" are still escaped here: tile_x1024_y0.png is a name.
    return re.sub("_x(000[ABD]|005F)_", lambda code: chr(int(code[1], 16)), str(cell)).strip()
