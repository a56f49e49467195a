"""From a file of any format to an entry for each image."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import without_number
from input_pipeline.readers.numpy_files import ZIP_MAGIC
from input_pipeline.readers.plain_text import as_id, as_split, read_text
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.tables import spreadsheets
from input_pipeline.readers.tables.cells import CaptionCells
from input_pipeline.readers.tables.columns import ColumnNames, Columns, name_in
from input_pipeline.readers.tables.contents import is_true
from input_pipeline.readers.tables.delimited import read_lines
from input_pipeline.readers.tables.json_shapes import is_json, read_json_table
from input_pipeline.readers.tables.table import Record, Table
from input_pipeline.readers.tables.text_folder import read_text_folder


class Entries(NamedTuple):
    images: list[CaptionedImage]
    columns: Columns


def read_entries(path: Path, encoding: str, names: ColumnNames, report: ReadingReport) -> Entries:
    table = _open_table(path, encoding, names, report)
    if not table.records:
        raise UserError(f"{path} lists no images, and no captions. Check that it is whole.")
    columns = names.choose(table, path)
    cells = CaptionCells(names, report)
    # Rows that disagree on an image's split stay apart, to be refused.
    groups: dict[tuple[object, ...], tuple[CaptionedImage, list[str]]] = {}
    for image, captions in _rows(table, columns, cells, report):
        first, own = groups.setdefault((image.id, image.file_name, image.split), (image, []))
        if table.lists_images and first is not image and captions in ([], own):
            report.leave_out("exact repeats of an image's entry", image)
        else:
            own.extend(captions)
    if not groups:
        raise UserError(f"{path} has no row that can be used. {report.left_out['bad rows'][-1]}")
    images = [dataclasses.replace(image, captions=tuple(own)) for image, own in groups.values()]
    report.note(f"{path}: {_description(images, columns, cells, names)}")
    return Entries(images, columns)


def _open_table(path: Path, encoding: str, names: ColumnNames, report: ReadingReport) -> Table:
    if path.is_dir():
        return read_text_folder(path, encoding, report)
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            head = file.read(8)
        if head.startswith(spreadsheets.PARQUET_MAGIC):
            return spreadsheets.read_parquet(path)
        if head.startswith((ZIP_MAGIC, spreadsheets.OLD_EXCEL_MAGIC)):
            return spreadsheets.read_workbook(path, names, report)
    text = read_text(path, encoding)
    return (read_json_table if is_json(text) else read_lines)(path, text, names, report)


def _rows(
    table: Table, columns: Columns, cells: CaptionCells, report: ReadingReport
) -> Iterator[tuple[CaptionedImage, list[str]]]:
    part_of: dict[tuple[object, ...], str] = {}
    for record in table.records:
        row, name = record.cells, "?"
        try:
            name = str(_name(record, columns.file_name))
            image_id = _name(record, columns.id)
            split = _split(record, columns.split) if columns.split else ""
            heads = [head for head in columns.captions if head in row]
            if columns.captions and not table.lists_images:
                _present(record, columns.captions)
        except ValueError as error:
            report.bad_row(f"{record.where}, image {name:.60}: {error}. Mend that row.")
            continue
        image = CaptionedImage(image_id, name, split, (), record.size, record.where)
        if record.part and (part := part_of.setdefault((name, split), record.part)) != record.part:
            raise UserError(
                f"{image} is in two of the file's tables, {part} and {record.part}. "
                "Save the one to read as a file of its own."
            )
        is_wanted = not (heads and cells.is_flagged(row, image))
        yield image, [c for head in heads if is_wanted for c in cells.captions(row[head], image)]


def _present(record: Record, heads: Sequence[str]) -> list[str]:
    if not (found := [head for head in heads if head in record.cells]):
        raise ValueError(f"it has nothing for the column {heads[0]!r}")
    return found


def _split(record: Record, heads: Sequence[str]) -> str:
    if len(heads) > 1:
        return as_split(" and ".join(head for head in heads if is_true(record.cells.get(head))))
    return as_split(record.cells[_present(record, heads)[0]])


def _name(record: Record, heads: Sequence[str]) -> int | str:
    cell = name_in(record.cells[_present(record, heads)[0]])
    return as_id(without_number(cell) if isinstance(cell, str) else "" if cell is None else cell)


def _description(
    images: Sequence[CaptionedImage], columns: Columns, cells: CaptionCells, names: ColumnNames
) -> str:
    def listed(heads: Sequence[str]) -> str:
        return ", ".join(f'"{head.rstrip()}"' for head in heads)

    parts = [f"{len(images):,} images from {listed(columns.file_name[:1])}"]
    if columns.id[0] != columns.file_name[0]:
        parts.append(f"ids from {listed(columns.id[:1])}")
    if columns.split:
        parts.append(f"splits from {listed(columns.split)}")
    if names.role == "splits":
        return "; ".join(parts)
    if captioned := next((image for image in images if image.captions), None):
        inner = list(dict.fromkeys(h for heads in cells.inner_heads.values() for h in heads))
        parts.append(
            f"{sum(len(image.captions) for image in images):,} captions from "
            + (f"{listed(inner)} in " if inner else "")
            + f"{listed(columns.captions)}, such as {captioned.captions[0][:60]!r} for "
            + captioned.file_name
        )
    else:
        parts.append("no captions")
    if columns.others:
        parts.append(f"not read: {listed(columns.others[:8])}")
    return "; ".join(parts)
