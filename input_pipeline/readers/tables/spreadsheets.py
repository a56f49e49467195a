"""Excel workbooks and Parquet files as tables."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import MAX_TEXT_BYTES
from input_pipeline.readers.records import Report
from input_pipeline.readers.tables.columns import HEADER_ROWS, ColumnError, ColumnNames
from input_pipeline.readers.tables.table import Record, Table, grid_table, joined, trimmed

PARQUET_MAGIC = b"PAR1"
OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def read_workbook(path: Path, names: ColumnNames, report: Report) -> Table:
    """Sheets without a known header are passed over, if another has one."""
    try:
        sheets = dict(_sheets(path))
    except Exception as error:  # openpyxl passes on whatever zipfile or the XML parser raises
        raise UserError(
            f"{path} cannot be read as an Excel workbook ({error}). "
            "Save it again as .xlsx or CSV, or unpack it if it is an archive."
        ) from None
    parts, failures = {}, {}
    for title, rows in sheets.items():
        try:
            if (table := sheet_table(rows, names, report)).records:
                parts[title] = table
        except ColumnError as error:
            failures[title] = error
    if not parts and failures:
        raise next(iter(failures.values()))
    for title in failures:
        report.leave_out("sheets with no known header", f"{path}, sheet {title}")
    return joined(parts) if parts else Table([])


def _sheets(path: Path) -> Iterator[tuple[str, list[tuple[str, list[str]]]]]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    with zipfile.ZipFile(path) as archive:
        _check_size(sum(m.file_size for m in archive.infolist() if m.filename.endswith(".xml")))
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = [
                (f"{path}, sheet {sheet.title}, row {number}", cells)
                for number, row in enumerate(sheet.iter_rows(values_only=True), 1)
                if (cells := [unescape(_as_typed(cell)).strip() for cell in trimmed(row)])
            ]
            yield sheet.title, rows


def _as_typed(cell: object) -> str:
    """As in a CSV file. Excel keeps 15 digits, so a longer id is left as a float, to match none."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return "" if cell is None else f"{cell:.0f}" if is_whole else str(cell)


def sheet_table(
    placed: Sequence[tuple[str, Sequence[Any]]], names: ColumnNames, report: Report
) -> Table:
    """Of rows whose cells are already told apart, each with its place."""
    rows = [(where, cells) for where, cells in placed if trimmed(cells)]
    if not rows:
        return Table([])
    first = [list(map(str, cells)) for _, cells in rows[:HEADER_ROWS]]
    header = [""] * max(len(cells) for _, cells in rows)
    if (position := names.header_among(first)) is not None:
        for where, _ in rows[:position]:
            report.leave_out("lines above the header", where)
        header, rows = first[position], rows[position + 1 :]
    elif names.role == "splits" and len(header) == 1:
        header = ["image"]
    elif not names.numbers:
        raise names.unknown(f"{rows[0][0]},", "image", first[0])
    return grid_table(header, ((w, [*c, *[""] * (len(header) - len(c))]) for w, c in rows))


def read_parquet(path: Path) -> Table:
    """Photos that the file holds, as Hugging Face's do, are not read."""
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            wanted = {
                number: column.path
                for number, column in enumerate(file.schema)
                if (column.physical_type, column.logical_type.type) != ("BYTE_ARRAY", "NONE")
            }
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            _check_size(sum(g.column(n).total_uncompressed_size for g in groups for n in wanted))
            rows = file.read(list(wanted.values())).to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}). Download it again.") from None
    return Table([Record(f"{path}, row {n}", row) for n, row in enumerate(rows, 1)], is_grid=True)


def _check_size(unpacked: int) -> None:
    if unpacked > MAX_TEXT_BYTES:
        raise ValueError(f"unpacked, it is past the limit of {MAX_TEXT_BYTES:,} bytes")
