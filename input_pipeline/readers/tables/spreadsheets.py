"""Excel workbooks and Parquet files as tables."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import MAX_TEXT_BYTES
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import ColumnNames
from input_pipeline.readers.tables.grids import read_rows, trimmed
from input_pipeline.readers.tables.table import Record, Table, joined

PARQUET_MAGIC = b"PAR1"
OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def read_workbook(path: Path, names: ColumnNames, report: ReadingReport) -> Table:
    """Sheets without a known header are passed over, if another has one."""
    try:
        sheets = dict(_sheets(path))
    except Exception as error:  # openpyxl passes on whatever zipfile or the XML parser raises
        raise UserError(
            f"{path} cannot be read as an Excel workbook ({error}). "
            "Save it again as .xlsx or CSV, or unpack it if it is an archive."
        ) from None
    parts = {title: read_rows(rows, names, report) for title, rows in sheets.items()}
    parts = {title: part for title, part in parts.items() if part.records}
    unknown = [title for title in parts if not names.names_image(parts[title].records[0].cells)]
    if len(unknown) < len(parts) and not names.numbers:
        for title in unknown:
            del parts[title]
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
