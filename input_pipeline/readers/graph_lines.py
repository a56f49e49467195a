"""Our graphs: {"image_id": 7, "relations": [[subject_row, "predicate", object_row]]} a line."""

import functools
import unicodedata
from pathlib import Path

import numpy as np

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import as_id, as_text, describe, json_lines, read_text
from input_pipeline.readers.records import ArrayRow, ReadingReport, RowFile

SOURCE = {"name": "json-lines"}


def read_graph_lines(path: Path, encoding: str, report: ReadingReport) -> RowFile:
    number_of: dict[str, int] = {}
    graphs = []
    for where, record in json_lines(path, read_text(path, encoding), report):
        key = "?"
        try:
            key = str(as_id(record["image_id"]))
            triplets = [
                (_row(subject), number_of.setdefault(_plain(name), len(number_of)), _row(object_))
                for subject, name, object_ in record["relations"]
            ]
            graphs.append((key, where, np.array(triplets, np.int32).reshape(-1, 3)))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            report.bad_row(
                f"{where}, image {key}: {describe(error)}. Write each line as "
                '{"image_id": 7, "relations": [[0, "on", 1]]}.'
            )
    if not number_of:
        raise UserError(f"{path} has no relations. Leave out --graphs to get spatial ones.")
    # Predicates are numbered in alphabetical order, whatever order the lines were in.
    names = tuple(sorted(number_of))
    renumbered = np.argsort([number_of[name] for name in names])
    for _, _, relations in graphs:
        relations[:, 1] = renumbered[relations[:, 1]]
    rows = [ArrayRow(key, where, functools.partial(dict, relations=r)) for key, where, r in graphs]
    return RowFile(path, rows, SOURCE, {"relations": names})


def _plain(predicate: object) -> str:
    return unicodedata.normalize("NFC", as_text(predicate).lower())


def _row(value: object) -> int:
    row = as_id(value)
    if not isinstance(row, int):
        raise ValueError(f"{value!r:.40} is not a region's row, counted from 0")
    return row
