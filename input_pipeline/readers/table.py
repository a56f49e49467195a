"""CSV and its kin: a header, then rows of cells between commas, tabs, semicolons or bars."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.readers.columns import ColumnNames, Columns
from input_pipeline.readers.image_names import PHOTO_SUFFIX
from input_pipeline.readers.plain_text import numbered_lines
from input_pipeline.readers.records import CaptionedImage, Report

_DELIMITERS = ",\t;|"
# Programs that write these often quote nothing, and then a quotation mark is part of the text.
_OFTEN_UNQUOTED = "\t|"
_TITLE_LINES = 20
_MAX_HEADER_LENGTH = 65536


class Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    columns: Columns


def find_header(text: str, names: ColumnNames) -> Header | None:
    for number, line in itertools.islice(numbered_lines(text), _TITLE_LINES):
        head = line[:_MAX_HEADER_LENGTH]
        for delimiter in sorted(_DELIMITERS, key=head.count, reverse=True):
            cells = _trimmed(next(csv.reader([head], delimiter=delimiter, skipinitialspace=True)))
            if columns := names.find(cells):
                return Header(number, delimiter, cells, columns)
    return None


def read_table(path: Path, text: str, header: Header, report: Report) -> Iterator[CaptionedImage]:
    try:
        rows = list(_rows(path, text, header, quoted=True))
    except UserError:
        if header.delimiter not in _OFTEN_UNQUOTED:
            raise
        rows = list(_rows(path, text, header, quoted=False))
    width, columns = len(header.cells), header.columns
    needed = 1 + max(columns.file_name, columns.id, *columns.captions[:1], columns.split or 0)
    for number, row in rows:
        cells = _trimmed(row)
        if not cells or cells == header.cells:  # tables that were joined repeat their header
            continue
        where, padded = f"{path}, line {number}", cells + [""] * width
        try:
            if len(row) < needed or len(cells) > width:
                raise ValueError(
                    f"it has {len(cells)} cells and the header has {width}; a caption that holds "
                    f"{header.delimiter!r} or a line break belongs in double quotes"
                )
            yield columns.image(padded, where)
        except ValueError as error:
            report.bad_row(f"{where}, image {padded[columns.id]:.60}: {error}. Mend that row.")


def _rows(path: Path, text: str, header: Header, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows under the header, with the line that each starts on."""
    reader = csv.reader(
        itertools.islice(io.StringIO(text), header.line, None),
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    delimiter = re.escape(header.delimiter)
    start_of_row = re.compile(rf"\n(?:\d+|[^\n]*{PHOTO_SUFFIX}) *{delimiter}", re.IGNORECASE)
    number = header.line + 1
    try:
        for row in reader:
            if any(start_of_row.search(cell) for cell in row if "\n" in cell):
                raise csv.Error("a quotation runs on into the next rows")
            yield number, row
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        line = next(itertools.islice(io.StringIO(text), number - 1, None))
        raise UserError(
            f"{path}, line {number} ({line[:60].strip()!r}): {error}. Keep cells short, close "
            'each quotation, and write a quotation mark inside one twice ("").'
        ) from None


def _trimmed(row: list[str]) -> list[str]:
    """Spreadsheets pad rows with empty cells."""
    cells = [cell.strip().removeprefix("\ufeff") for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
