"""Lines of text as a table: CSV and its kin, and Flickr's token files."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import PHOTO_SUFFIX, looks_like_name
from input_pipeline.readers.plain_text import numbered_lines
from input_pipeline.readers.records import ReadingReport, split_named
from input_pipeline.readers.tables.columns import ColumnNames
from input_pipeline.readers.tables.contents import holds_names
from input_pipeline.readers.tables.grids import (
    HEADER_ROWS,
    grid_table,
    known_header,
    starts_with_header,
    trimmed,
)
from input_pipeline.readers.tables.table import Table

_DELIMITERS = "\t|;,"
# Programs that write these often quote nothing, and then a quotation mark is part of the text.
_OFTEN_UNQUOTED = "\t|"
_MAX_HEADER_LENGTH = 65536
_TOKEN_LINE = re.compile(r" *([^\s#][^\t]{0,999}?)(?:#[a-z]+)?#\d+(?:\s++([^\t]*))?")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str  # of its first line, as written


def read_lines(path: Path, text: str, names: ColumnNames, report: ReadingReport) -> Table:
    first = {
        number: line[:_MAX_HEADER_LENGTH]
        for number, line in itertools.islice(numbered_lines(text), HEADER_ROWS)
        if line.strip(f"{_DELIMITERS} ")
    }
    if not first:
        return Table([])
    candidates = [
        (number, delimiter, _cells(line, delimiter))
        for number, line in first.items()
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True)
    ]
    if (position := known_header([cells for _, _, cells in candidates], names)) is not None:
        start, delimiter, header = candidates[position]
        for number in range(start):
            if number in first:
                report.leave_out("lines above the header", f"{path}, line {number}")
        return _read_grid(path, text, start, delimiter, header, report)

    lines = list(first.values())
    if sum(map(_is_token_line, lines)) > len(lines) / 2:
        return grid_table(["image", "caption"], _token_rows(path, text, report))
    common = [d for d in _DELIMITERS if sum(d in line for line in lines) > len(lines) / 2]
    for delimiter in common:
        rows = [_cells(line, delimiter) for line in lines]
        if starts_with_header(rows):
            return _read_grid(path, text, min(first), delimiter, rows[0], report)
        if any(map(holds_names, zip(*rows, strict=False))):
            return _read_grid(path, text, 0, delimiter, None, report)
    if names.role == "splits":
        return grid_table(["image"], _split_at_spaces(path, text, maxsplit=0))
    if _start_with_names(lines) or (names.numbers and not common):
        return grid_table(["", ""], _split_at_spaces(path, text, maxsplit=1))
    if names.numbers:
        return _read_grid(path, text, 0, common[0], None, report)
    raise names.unknown(f"{path}, line {min(first)},", "image", trimmed(candidates[0][2]))


def _start_with_names(lines: Sequence[str]) -> bool:
    """Whether each is one name, a space and words, as in "12 a dog, running"."""
    starts = [re.fullmatch(r" *([^\s,;|]++) +([^\s,;|]++)[^\t]*", line) for line in lines]
    names, words = ([start[n] if start else "" for start in starts] for n in (1, 2))
    return holds_names(names) and not holds_names(words)


def _cells(line: str, delimiter: str) -> list[str]:
    return _stripped(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))


def _stripped(cells: Sequence[str]) -> list[str]:
    return [cell.strip().removeprefix("\ufeff") for cell in cells]


def _split_at_spaces(path: Path, text: str, maxsplit: int) -> Iterator[tuple[str, list[str]]]:
    for number, line in numbered_lines(text):
        yield f"{path}, line {number}", line.strip().split(maxsplit=maxsplit)


def _is_token_line(line: str) -> bool:
    """As opposed to a row that has "#7" in its caption."""
    match = re.match(r" *([^\t]{1,999}?)(?:#[a-z]+)?#\d+( *\t| |$)", line)
    return match is not None and ("\t" in match[2] or looks_like_name(match[1]))


def _token_rows(
    path: Path, text: str, report: ReadingReport
) -> Iterator[tuple[str, Sequence[str]]]:
    for number, line in numbered_lines(text):
        where = f"{path}, line {number}"
        if match := _TOKEN_LINE.fullmatch(line.rstrip()):
            yield where, match.groups("")
        else:
            report.bad_row(
                f"{where}: {line[:60]!r} is not name.jpg#0, a tab and a caption. "
                "Mend it, keeping tabs and line breaks out of the caption."
            )


def _read_grid(
    path: Path,
    text: str,
    start: int,
    delimiter: str,
    header: list[str] | None,
    report: ReadingReport,
) -> Table:
    """Of the rows after line `start`."""
    lines = io.StringIO(text).readlines()
    try:
        rows = list(_rows(path, lines, start, delimiter, quoted=True))
    except UserError:
        if delimiter not in _OFTEN_UNQUOTED:
            raise
        rows = list(_rows(path, lines, start, delimiter, quoted=False))
    narrowest = min((len(row.cells) for row in rows), default=0)
    if header is None:
        # Commas in captions can only widen rows.
        widths = [len(trimmed(row.cells)) for row in rows] or [0]
        width = min(widths) if delimiter == "," else statistics.mode(widths)
        header = [""] * max(width, 2)
    width = len(trimmed(header) or header)
    is_spaced = start > 0 and ", " in lines[start - 1]
    whole = []
    for row in rows:
        where = f"{path}, line {row.line}"
        if len(trimmed(row.cells)) > width or (
            delimiter == "," and _is_cut_at_comma(row, len(header), narrowest, is_spaced)
        ):
            report.bad_row(
                f"{where} ({row.text[:60].strip()!r}) has {len(row.cells)} cells where {width} are "
                f"expected, or a caption that spills into the next. One that holds {delimiter!r} "
                "or a line break belongs in double quotes. Mend that row."
            )
        else:
            whole.append((where, row.cells))
    return grid_table(header[:width], whole)


def _is_cut_at_comma(row: _Row, width: int, narrowest: int, is_spaced: bool) -> bool:
    """An unquoted comma pushes the rest of a caption into the next column, unseen if that is empty.

    Tidy files show any one of the three signs, so it takes two.
    """
    signs = (len(row.cells) > width) + (len(row.cells) > narrowest)
    return signs > 0 and any(
        signs + (not is_spaced and f"{left}, {right}" in row.text) > 1
        for left, right in itertools.pairwise(row.cells)
        if left and right and not any(map(_is_value, (left, right)))
    )


def _is_value(cell: str) -> bool:
    return looks_like_name(cell) or bool(split_named(cell))


def _rows(path: Path, lines: list[str], start: int, delimiter: str, quoted: bool) -> Iterator[_Row]:
    reader = csv.reader(
        lines[start:],
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    done = start
    try:
        for cells in reader:
            if start + reader.line_num > done + 1 and _runs_on(cells, delimiter):
                raise csv.Error("a quotation runs on into the next rows")
            if any(stripped := _stripped(cells)):
                yield _Row(done + 1, stripped, lines[done])
            done = start + reader.line_num
    except csv.Error as error:
        raise UserError(
            f"{path}, line {done + 1} ({lines[done][:60].strip()!r}): {error}. Keep cells short, "
            'close each quotation, and write a quotation mark inside one twice ("").'
        ) from None


def _runs_on(cells: Sequence[str], delimiter: str) -> bool:
    """Whether a cell of several lines holds the name of an image, where a row would have it."""
    for position, cell in enumerate(cells):
        lines = [_stripped(line.split(delimiter)) for line in cell.split("\n")]
        if any(map(looks_like_name, cells[:position])):
            suspects = [line[0] for line in lines[1:] if len(line) > 1]
        else:
            suspects = [part for line in lines[:-1] for part in line[1:]]
        has_photo = re.search(rf"{PHOTO_SUFFIX} *{re.escape(delimiter)}", cell, re.IGNORECASE)
        if len(lines) > 1 and (has_photo or any(map(looks_like_name, suspects))):
            return True
    return False
