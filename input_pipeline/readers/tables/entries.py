"""From a file of any format to an entry for each image."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.readers.cleaning import suspect_openings
from input_pipeline.readers.image_names import without_number
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import Photo
from input_pipeline.readers.plain_text import as_id, as_split
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.tables.cells import CaptionCells
from input_pipeline.readers.tables.columns import (
    Columns,
    Wanted,
    choose_columns,
    is_true,
    name_in,
    named,
)
from input_pipeline.readers.tables.table import Record, Table


class Entries(NamedTuple):
    images: list[CaptionedImage]
    columns: Columns
    found: set[str | None]  # which of the columns that the user named the file has
    photo_of: dict[str, Photo]  # those inside the file, by the images' file names


def entries_of(
    table: Table, where: str, wanted: Wanted, options: ReadingOptions, report: ReadingReport
) -> Entries:
    if not table.records:
        raise UserError(f"{where} lists no images, and no captions. Check that it is whole.")
    columns = choose_columns(table, wanted, where)
    cells = CaptionCells(wanted, report)
    # Rows that disagree on an image's split stay apart, to be refused.
    groups: dict[tuple[object, ...], tuple[CaptionedImage, list[str]]] = {}
    photo_of: dict[str, Photo] = {}
    for image, record in _told_apart(list(_images(table, columns, report))):
        prompt = "".join(str(record.cells.get(head, "")) for head in columns.prompts[:1])
        heads = [head for head in columns.captions if head in record.cells]
        captions = cells.captions(record.cells, heads, image, prompt)
        if record.photo:
            photo_of.setdefault(image.file_name, Photo(image.file_name, record.photo.read))
        first, own = groups.setdefault((image.id, image.file_name, image.split), (image, []))
        if table.id_heads and first is not image and captions in ([], own):
            report.leave_out("exact repeats of an image's entry", image)
        else:
            own.extend(captions)
    if not groups:
        last = report.left_out.get("bad rows", [""])[-1]
        raise UserError(f"{where} has no row that can be used. {last}")
    openings = _openings_to_drop(
        [c for _, own in groups.values() for c in own], where, options, report
    )
    images = [
        dataclasses.replace(
            image, captions=tuple(c[len(openings.get(c, "")) :].strip() for c in own)
        )
        for image, own in groups.values()
    ]
    inner = list(dict.fromkeys(head for heads in cells.inner_heads.values() for head in heads))
    report.note(f"{where}: {_description(images, columns, inner)}")
    heads = [*dict.fromkeys(head for record in table.records for head in record.cells), *inner]
    found = {name for name in (wanted.image, wanted.caption) if named(name, heads, table.is_grid)}
    return Entries(images, columns, found, photo_of)


def _images(
    table: Table, columns: Columns, report: ReadingReport
) -> Iterator[tuple[CaptionedImage, Record]]:
    part_of: dict[tuple[object, ...], str] = {}
    for record in table.records:
        if record.cells.get("error") and not any(map(record.cells.get, columns.captions)):
            report.leave_out("rows with an error in place of a caption", record.where)
            continue
        name = "?"
        try:
            name = record.folder + str(own := _name(record, columns.file_name))
            image_id, split = _name(record, columns.id), _split(record, columns.split)
            if columns.captions and not table.id_heads:
                _first_of(record, columns.captions)
        except ValueError as error:
            report.bad_row(f"{record.where}, image {name:.60}: {error}. Mend that row.")
            continue
        image_id = name if record.folder and image_id == own else image_id
        image = CaptionedImage(image_id, name, split, (), record.size, record.where)
        if record.part and (part := part_of.setdefault((name, split), record.part)) != record.part:
            raise UserError(
                f"{image} is in two of the file's tables, {part} and {record.part}. "
                "Save the one to read as a file of its own."
            )
        yield image, record


def _told_apart(
    rows: Sequence[tuple[CaptionedImage, Record]],
) -> Iterator[tuple[CaptionedImage, Record]]:
    """Photos inside files may share a name, as when each shard numbers its own from 0."""
    marks = collections.defaultdict(set)
    for image, record in rows:
        if record.photo:
            marks[image.file_name].add((image.split, record.photo.mark))
    for image, record in rows:
        if record.photo and len(marks[image.file_name]) > 1:
            name = f"{image.split}/{record.photo.mark}/{image.file_name}".lstrip("/")
            own_id = name if str(image.id) == image.file_name else image.id
            yield dataclasses.replace(image, id=own_id, file_name=name), record
        else:
            yield image, record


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


def _openings_to_drop(
    captions: Sequence[str], where: str, options: ReadingOptions, report: ReadingReport
) -> dict[str, str]:
    if options.shared_opening == "keep" or not (openings := suspect_openings(captions)):
        return {}
    if options.shared_opening is None:
        raise UserError(
            f"{where}: captions start with {min(openings.values())!r:.200}, which may be an echoed "
            "prompt. Say what to do with --shared-opening drop or --shared-opening keep."
        )
    for _ in filter(openings.get, captions):
        report.count("captions whose opening was dropped")
    return openings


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
