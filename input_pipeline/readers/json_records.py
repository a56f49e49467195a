"""Captions as JSON records: one on each line, or all in one list as in COCO results files."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from input_pipeline.readers.columns import ColumnNames
from input_pipeline.readers.plain_text import numbered_lines, parse_json
from input_pipeline.readers.records import CaptionedImage, Report


def json_lines(path: Path, text: str, report: Report) -> Iterator[tuple[str, Any]]:
    """Each line's place and value."""
    for number, line in numbered_lines(text):
        where = f"{path}, line {number}"
        try:
            yield where, parse_json(line)
        except ValueError as error:
            cause = getattr(error, "msg", error)
            report.bad_row(f"{where} ({line[:60]!r}) is not whole JSON: {cause}. Mend that line.")


def read_records(
    records: Iterable[tuple[str, Any]], names: ColumnNames, report: Report
) -> Iterator[CaptionedImage]:
    find_columns = functools.cache(names.find)
    for where, record in records:
        columns = find_columns(tuple(record)) if isinstance(record, dict) else None
        if columns is None:
            report.bad_row(f"{where} reads {record!r:.80}. {names.advice()}")
            continue
        row = list(record.values())
        try:
            yield columns.image(row, where)
        except ValueError as error:
            report.bad_row(f"{where}, image {row[columns.id]!s:.60}: {error}. Mend that record.")
