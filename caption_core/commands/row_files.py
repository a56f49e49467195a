"""The files that `caption` writes: a table of rows, as CSV or JSON Lines, and its journal."""

import contextlib
import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from input_pipeline import UserError
from input_pipeline.errors import log
from input_pipeline.readers.photo_files import stamp_of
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


def resumed(
    scratch: Path,
    job: Any,
    photos: Sequence[str],
    rows_from: Callable[[int], Iterable[Row]],
    group: int,
) -> Iterator[Row]:
    """A row for each photo: first those that the same `job` left in `scratch`, and then new ones.

    It carries on from a multiple of `group`, so that photos are decoded in the same groups.
    """
    heading = json.dumps(job, sort_keys=True, default=str).encode() + b"\n"
    with (scratch / ".journal").open("a+b") as journal:
        journal.seek(0)
        done, end = _finished(journal, photos, group) if journal.readline() == heading else (0, 0)
        journal.truncate(end)
        journal.seek(len(heading))
        if done:
            log.info(f"Carrying on after the {done:,} photos that were captioned before.")
            for _ in range(done):
                yield json.loads(journal.readline())[1]
        for number, row in enumerate(rows_from(done), done):
            entry = json.dumps([stamp_of(photos[number]), row]).encode() + b"\n"
            journal.write(entry if number else heading + entry)
            journal.flush()
            yield row
    (scratch / ".journal").unlink()


def _finished(journal: IO[bytes], photos: Sequence[str], group: int) -> tuple[int, int]:
    """How many rows are whole and of these photos as they are now, and where they end."""
    found = (0, 0)
    with contextlib.suppress(ValueError):  # a line that was cut short
        for count, (photo, line) in enumerate(zip(photos, journal, strict=False), start=1):
            if json.loads(line)[0] != stamp_of(photo) or not line.endswith(b"\n"):
                break
            found = found if count % group else (count, journal.tell())
    return found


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
