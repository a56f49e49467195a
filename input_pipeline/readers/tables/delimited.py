"""Lines of text as a table: CSV and its kin, and Flickr's token files."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.conventions import FORMULA
from input_pipeline.readers.image_names import PHOTO_SUFFIX, looks_like_name
from input_pipeline.readers.plain_text import numbered_lines
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import Wanted, holds_names
from input_pipeline.readers.tables.grids import HEADER_ROWS, GridRow, read_grid
from input_pipeline.readers.tables.table import UNNAMED, Record, Table

_DELIMITERS = "\t|;,"
# Programs that write these often quote nothing, and then a quotation mark is part of the text.
_OFTEN_UNQUOTED = "\t|"
_NO_TEXT = re.compile(f"^(?:\ufeff|'(?={FORMULA}))")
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
        return Table(list(_token_rows(lines, report)), positions=("image", "caption"))
    common = [d for d in _DELIMITERS if sum(d in line for line in top) > len(top) / 2]
    for delimiter in common:
        below_header = (_cells(line, delimiter) for line in top[1:] or top)
        if any(map(holds_names, zip(*below_header, strict=False))):
            return _read_grid(path, text, delimiter, wanted, report)
    if wanted.role == "names":
        return Table([Record(where, {f"{UNNAMED}1": line.strip()}) for where, line in lines])
    if _start_with_names(top) or (wanted.by_number and not common):
        rows = (GridRow(where, line.strip().split(maxsplit=1)) for where, line in lines)
        return read_grid(rows, wanted, report)
    return _read_grid(path, text, (common or ["\t"])[0], wanted, report)


def as_cell(value: object) -> object:
    """For a CSV that a spreadsheet shows as text, and that `read_lines` reads back."""
    if isinstance(value, bool):
        return str(value).lower()
    value = " ".join(value) if isinstance(value, list) else value
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def heads_beside(ours: Sequence[str], facts: Sequence[str]) -> list[str]:
    """A fact keeps its name, so that `fit` finds it again: a diamond has a cut too."""
    return [f"our {head}" if head in map(str.lower, facts) else head for head in ours]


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


def _token_rows(lines: Iterator[tuple[str, str]], report: ReadingReport) -> Iterator[Record]:
    for where, line in lines:
        if match := _TOKEN_LINE.fullmatch(line.rstrip()):
            yield Record(where, {"image": match[1], "caption": match[2] or ""})
        else:
            report.bad_row(
                f"{where}: {line[:60]!r} is not name.jpg#0, a tab and a caption. "
                "Mend it, keeping tabs and line breaks out of the caption."
            )


def _read_grid(
    path: Path, text: str, delimiter: str, wanted: Wanted, report: ReadingReport
) -> Table:
    try:
        rows = list(_rows(path, text, delimiter, quoted=True))
    except UserError:
        if delimiter not in _OFTEN_UNQUOTED:
            raise
        rows = list(_rows(path, text, delimiter, quoted=False))
    return read_grid(rows, wanted, report, delimiter)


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
            yield GridRow(f"{path}, line {done + 1}", _stripped(cells), lines[done])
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
