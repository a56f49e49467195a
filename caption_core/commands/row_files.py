"""The files that `caption` writes: a table of rows, as CSV or JSON Lines."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from input_pipeline import UserError
from input_pipeline.readers.tables.delimited import as_cell, heads_beside

Row = dict[str, Any]
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".tsv", ".parquet")


def format_of(path: Path) -> str:
    if (ending := path.suffix.lower()) in _OTHER_TABLES:
        raise UserError(f"--out writes no {ending} files. Give it NAME.csv or NAME.jsonl.")
    return "CSV" if ending == ".csv" else "JSON Lines"


def json_line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False) + "\n"


def one_for_each_caption(row: Row) -> list[Row]:
    """A row of samples as several, each with a `caption` and its own `cut`."""
    if "samples" not in row:
        return [row]
    pairs = zip(row["samples"], row["cut"], strict=True)
    return [row | {"caption": sample, "cut": cut} for sample, cut in pairs]


def write_rows(
    path: Path, rows: Iterable[Row], columns: Sequence[str], facts: Sequence[str] = ()
) -> None:
    """In a CSV, each of a row's samples gets a line of its own, as its caption."""
    if format_of(path) != "CSV":
        with path.open("w", encoding="utf-8") as file:
            file.writelines(map(json_line, rows))
        return
    # Excel takes a file without the byte order mark for the system's own code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(map(as_cell, [*heads_beside(columns, facts), *facts]))
        for row in rows:
            for line in one_for_each_caption(row):
                told = map(line.get("facts", {}).get, facts)
                table.writerow(map(as_cell, [*map(line.get, columns), *told]))
