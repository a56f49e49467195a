"""The files that `caption` writes: a table of rows, as CSV or JSON Lines."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from input_pipeline import UserError

Row = dict[str, Any]
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".tsv", ".parquet")
# A spreadsheet runs a cell that starts with one of these, even after spaces or in its wide form.
_FORMULA_STARTS = (*"=+-@", *"\uff1d\uff0b\uff0d\uff20")


def format_of(path: Path) -> str:
    if (ending := path.suffix.lower()) in _OTHER_TABLES:
        raise UserError(f"--out writes no {ending} files. Give it NAME.csv or NAME.jsonl.")
    return "CSV" if ending == ".csv" else "JSON Lines"


def json_line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"


def write_rows(path: Path, rows: Iterable[Row], columns: Sequence[str]) -> None:
    """In a CSV, each of a row's samples gets a line of its own, as its caption."""
    if format_of(path) != "CSV":
        with path.open("w", encoding="utf-8") as file:
            file.writelines(map(json_line, rows))
        return
    # Excel takes a file without the byte order mark for the system's own code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(columns)
        for row in rows:
            for caption in row.get("samples", [row.get("caption")]):
                table.writerow(_cell((row | {"caption": caption}).get(key)) for key in columns)


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return json.dumps(value)
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
