"""Lines of text as a table: CSV and its kin, and Flickr's token files."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import PHOTO_SUFFIX, looks_like_name
from input_pipeline.readers.plain_text import numbered_lines
from input_pipeline.readers.records import ReadingReport, split_named
from input_pipeline.readers.tables.columns import Wanted, holds_names
from input_pipeline.readers.tables.grids import (
    HEADER_ROWS,
    GridRow,
    grid_table,
    split_header,
    trimmed,
)
from input_pipeline.readers.tables.table import Table

_DELIMITERS = "\t|;,"
# Programs that write these often quote nothing, and then a quotation mark is part of the text.
_OFTEN_UNQUOTED = "\t|"
_NO_TEXT = re.compile("^(?:\ufeff|'(?=[=+@-]))")
_TOKEN_LINE = re.compile(r" *([^\s#][^\t]{0,999}?)(?:#[a-z]+)?#\d+(?:\s++([^\t]*))?")


def read_lines(path: Path, text: str, wanted: Wanted, report: ReadingReport) -> Table:
    lines = ((f"{path}, line {number}", line) for number, line in numbered_lines(text))
    top = [line[:65536] for _, line in itertools.islice(numbered_lines(text), HEADER_ROWS)]
    if not (top := [line for line in top if line.strip(f"{_DELIMITERS} ")]):
        return Table([])
    for line in top:
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            if wanted.fit(_cells(line, delimiter)):
                titles = text[: text.index(line)]  # whose quotation marks need not pair
                text = titles.replace('"', "") + text[len(titles) :]
                return _read_grid(path, text, delimiter, wanted, report)
    if sum(map(_is_token_line, top)) > len(top) / 2:
        return grid_table(["image", "caption"], _token_rows(lines, report))
    common = [d for d in _DELIMITERS if sum(d in line for line in top) > len(top) / 2]
    for delimiter in common:
        below_header = (_cells(line, delimiter) for line in top[1:] or top)
        if any(map(holds_names, zip(*below_header, strict=False))):
            return _read_grid(path, text, delimiter, wanted, report)
    if wanted.role == "names":
        return grid_table([""], (GridRow(where, [line.strip()]) for where, line in lines))
    if _start_with_names(top) or (wanted.by_number and not common):
        return grid_table(
            ["", ""], (GridRow(w, line.strip().split(maxsplit=1)) for w, line in lines)
        )
    return _read_grid(path, text, (common or ["\t"])[0], wanted, report)


def _cells(line: str, delimiter: str) -> list[str]:
    return _stripped(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))


def _stripped(cells: Sequence[str]) -> list[str]:
    """An apostrophe keeps a spreadsheet from reading a cell as a formula, and is no part of it."""
    return [_NO_TEXT.sub("", cell.strip()) for cell in cells]


def _start_with_names(lines: Sequence[str]) -> bool:
    """Whether each is one name, a space and words, as in "12 a dog, running"."""
    starts = [re.fullmatch(r" *([^\s,;|]++) +([^\s,;|]++)[^\t]*", line) for line in lines]
    names, words = ([start[n] if start else "" for start in starts] for n in (1, 2))
    return holds_names(names) and not holds_names(words)


def _is_token_line(line: str) -> bool:
    """As opposed to a row that has "#7" in its caption."""
    match = re.match(r" *([^\t]{1,999}?)(?:#[a-z]+)?#\d+( *\t| |$)", line)
    return match is not None and ("\t" in match[2] or looks_like_name(match[1]))


def _token_rows(lines: Iterator[tuple[str, str]], report: ReadingReport) -> Iterator[GridRow]:
    for where, line in lines:
        if match := _TOKEN_LINE.fullmatch(line.rstrip()):
            yield GridRow(where, match.groups(""))
        else:
            report.bad_row(
                f"{where}: {line[:60]!r} is not name.jpg#0, a tab and a caption. "
                "Mend it, keeping tabs and line breaks out of the caption."
            )


def _read_grid(
    path: Path, text: str, delimiter: str, wanted: Wanted, report: ReadingReport
) -> Table:
    try:
        all_rows = list(_rows(path, text, delimiter, quoted=True))
    except UserError:
        if delimiter not in _OFTEN_UNQUOTED:
            raise
        all_rows = list(_rows(path, text, delimiter, quoted=False))
    header, rows = split_header(all_rows, wanted, report) if all_rows else (None, [])
    if header is None:
        widths = [len(trimmed(row.cells)) for row in rows] or [0]
        # Commas in captions can only widen rows.
        header = GridRow("", [""] * (min(widths) if delimiter == "," else statistics.mode(widths)))
    width = len(trimmed(header.cells) or header.cells)
    narrowest = min((len(row.cells) for row in rows), default=0)
    whole = []
    for row in rows:
        if len(trimmed(row.cells)) > width or (
            delimiter == "," and _is_cut_at_comma(row, header, narrowest)
        ):
            report.bad_row(
                f"{row.where} ({row.text[:60].strip()!r}) has {len(row.cells)} cells where {width} "
                f"are expected, or a caption that spills into the next. One that holds "
                f"{delimiter!r} or a line break belongs in double quotes. Mend that row."
            )
        else:
            whole.append(row)
    return grid_table(header.cells[:width], whole)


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


def _rows(path: Path, text: str, delimiter: str, quoted: bool) -> Iterator[GridRow]:
    lines, done = io.StringIO(text).readlines(), 0
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for cells in reader:
            if reader.line_num > done + 1 and _runs_on(cells, delimiter):
                raise csv.Error("a quotation runs on into the next rows")
            if any(stripped := _stripped(cells)):
                yield GridRow(f"{path}, line {done + 1}", stripped, lines[done])
            done = reader.line_num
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
