"""From a file of any format to an entry for each image."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.readers.cleaning import shared_opening
from input_pipeline.readers.image_names import without_number
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.plain_text import as_id, as_split, read_text
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.tables import parquet, spreadsheets
from input_pipeline.readers.tables.cells import CaptionCells
from input_pipeline.readers.tables.columns import (
    Columns,
    Wanted,
    choose_columns,
    is_true,
    name_in,
    named,
)
from input_pipeline.readers.tables.delimited import read_lines
from input_pipeline.readers.tables.folders import read_sidecars
from input_pipeline.readers.tables.json_shapes import is_json, read_json_table
from input_pipeline.readers.tables.table import Record, Table


class Entries(NamedTuple):
    images: list[CaptionedImage]
    columns: Columns
    found: set[str | None]  # which of the columns that the user named the file has


def read_entries(
    path: Path, wanted: Wanted, options: ReadingOptions, report: ReadingReport
) -> Entries:
    table = _open_table(path, wanted, options, report)
    if not table.records:
        raise UserError(f"{path} lists no images, and no captions. Check that it is whole.")
    columns = choose_columns(table, wanted, path)
    cells = CaptionCells(wanted, report)
    # Rows that disagree on an image's split stay apart, to be refused.
    groups: dict[tuple[object, ...], tuple[CaptionedImage, list[str]]] = {}
    for image, captions in _rows(table, columns, cells, report):
        first, own = groups.setdefault((image.id, image.file_name, image.split), (image, []))
        if table.id_heads and first is not image and captions in ([], own):
            report.leave_out("exact repeats of an image's entry", image)
        else:
            own.extend(captions)
    if not groups:
        raise UserError(f"{path} has no row that can be used. {report.left_out['bad rows'][-1]}")
    opening = _opening_to_drop(
        [c for _, own in groups.values() for c in own], path, options, report
    )
    images = [
        dataclasses.replace(image, captions=tuple(c.removeprefix(opening).strip() for c in own))
        for image, own in groups.values()
    ]
    inner = list(dict.fromkeys(head for heads in cells.inner_heads.values() for head in heads))
    report.note(f"{path}: {_description(images, columns, inner)}")
    heads = [*dict.fromkeys(head for record in table.records for head in record.cells), *inner]
    found = {name for name in (wanted.image, wanted.caption) if named(name, heads, table.is_grid)}
    return Entries(images, columns, found)


def _open_table(
    path: Path, wanted: Wanted, options: ReadingOptions, report: ReadingReport
) -> Table:
    if path.is_dir():
        return read_sidecars(path, options, report)
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            head = file.read(8)
        if head.startswith(parquet.MAGIC):
            return parquet.read_parquet(path)
        if head.startswith(spreadsheets.MAGIC):
            return spreadsheets.read_workbook(path, wanted, report)
    text = read_text(path, options.encoding)
    return (read_json_table if is_json(text) else read_lines)(path, text, wanted, report)


def _rows(
    table: Table, columns: Columns, cells: CaptionCells, report: ReadingReport
) -> Iterator[tuple[CaptionedImage, list[str]]]:
    part_of: dict[tuple[object, ...], str] = {}
    for record in table.records:
        row, name = record.cells, "?"
        try:
            name = str(_name(record, columns.file_name))
            image_id, split = _name(record, columns.id), _split(record, columns.split)
            heads = [head for head in columns.captions if head in row]
            if columns.captions and not table.id_heads:
                _first_of(record, columns.captions)
        except ValueError as error:
            report.bad_row(f"{record.where}, image {name:.60}: {error}. Mend that row.")
            continue
        image = CaptionedImage(image_id, name, split, (), record.size, record.where)
        if record.part and (part := part_of.setdefault((name, split), record.part)) != record.part:
            raise UserError(
                f"{image} is in two of the file's tables, {part} and {record.part}. "
                "Save the one to read as a file of its own."
            )
        prompt = "".join(str(row.get(head, "")) for head in columns.prompts[:1])
        yield image, cells.captions(row, heads, image, prompt)


def _first_of(record: Record, heads: Sequence[str]) -> object:
    for head in heads:
        if head in record.cells:
            return record.cells[head]
    raise ValueError(f"it has nothing for the column {heads[0]!r}")


def _split(record: Record, heads: Sequence[str]) -> str:
    if len(heads) > 1:
        return as_split(" and ".join(head for head in heads if is_true(record.cells.get(head))))
    if not heads or (record.split and heads[0] not in record.cells):
        return record.split
    return as_split(_first_of(record, heads))


def _name(record: Record, heads: Sequence[str]) -> int | str:
    cell = name_in(_first_of(record, heads))
    return as_id(without_number(cell) if isinstance(cell, str) else "" if cell is None else cell)


def _opening_to_drop(
    captions: Sequence[str], where: object, options: ReadingOptions, report: ReadingReport
) -> str:
    if options.shared_opening == "keep" or not (opening := shared_opening(captions)):
        return ""
    if options.shared_opening is None:
        raise UserError(
            f"{where}: every caption starts with {opening!r:.200}, which may be an echoed prompt. "
            "Say what to do with --shared-opening drop or --shared-opening keep."
        )
    report.note(f"{where}: {opening!r:.200} was dropped from the start of every caption")
    return opening


def _description(images: Sequence[CaptionedImage], columns: Columns, inner: Sequence[str]) -> str:
    def listed(heads: Sequence[str]) -> str:
        return ", ".join(f'"{head.rstrip()}"' for head in heads)

    parts = [f"{len(images):,} images from {listed(columns.file_name[:1])}"]
    if columns.id[0] != columns.file_name[0]:
        parts.append(f"ids from {listed(columns.id[:1])}")
    if columns.split:
        parts.append(f"splits from {listed(columns.split)}")
    if example := next((image for image in images if image.captions), None):
        parts.append(
            f"{sum(len(image.captions) for image in images):,} captions from "
            + (f"{listed(inner)} in " if inner else "")
            + f"{listed(columns.captions)}, such as {example.captions[0][:60]!r} for "
            + example.file_name
        )
    if unread := [*columns.others, *columns.prompts]:
        parts.append(f"not read: {listed(unread[:8])}")
    return "; ".join(parts)
