"""From a file of any format to an entry for each image."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from input_pipeline.errors import UserError
from input_pipeline.readers.cleaning import chat_openings, suspect_openings
from input_pipeline.readers.image_names import several_photos, without_number
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import Photo
from input_pipeline.readers.plain_text import as_id, as_split
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.tables.cells import CaptionCells, unpacked
from input_pipeline.readers.tables.columns import (
    ColumnError,
    Columns,
    Wanted,
    choose_columns,
    is_true,
    name_in,
    named,
)
from input_pipeline.readers.tables.nested import with_paths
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
    given = [name for name in (wanted.image, wanted.caption) if name]
    table = with_paths(table, given)
    heads = list(dict.fromkeys(head for record in table.records for head in record.cells))
    try:
        columns = choose_columns(table, wanted, where)
    except ColumnError as error:
        absent = [name for name in given if not named(name, heads, table.is_grid)]
        raise ColumnError("".join(f"No column is {n!r}. " for n in absent) + str(error)) from None
    cells = CaptionCells(wanted, report)
    # Rows that disagree on an image's split stay apart, to be refused.
    groups: dict[tuple[object, ...], tuple[CaptionedImage, list[str]]] = {}
    photo_of: dict[str, Photo] = {}
    rows = list(_images(table, columns, report))
    photos_in = collections.Counter(id(record) for _, record in rows)
    for image, record in _told_apart(rows):
        prompt = "".join(str(record.cells.get(head, "")) for head in columns.prompts[:1])
        present = [head for head in columns.captions if head in record.cells]
        captions = cells.captions(record.cells, present, image, prompt)
        count = sum(len(options.captions_in(caption)) for caption in captions)
        if count == photos_in[id(record)] > 1:
            report.bad_row(
                f"{image}: its row has {count} photos and {count} captions, which could be one for "
                "each or all for all. Give each photo a row of its own."
            )
            continue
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
    images = [dataclasses.replace(image, captions=tuple(own)) for image, own in groups.values()]
    chats = chat_openings([caption for image in images for caption in image.captions])
    images = _without(chats, images, "echoed prompt or reasoning", report)
    images = _without(_openings_to_drop(images, where, options), images, "opening", report)
    inner = list(dict.fromkeys(head for heads in cells.inner_heads.values() for head in heads))
    report.note(f"{where}: {_description(images, columns, inner)}")
    for head in columns.photos[:1]:
        report.note(f"{where} names photos in {head!r}. To go by it, pass --image-column {head!r}.")
    found: set[str | None] = {name for name in given if named(name, heads + inner, table.is_grid)}
    return Entries(images, columns, found, photo_of)


def _images(
    table: Table, columns: Columns, report: ReadingReport
) -> Iterator[tuple[CaptionedImage, Record]]:
    part_of: dict[tuple[object, ...], str] = {}
    for record in table.records:
        if record.cells.get("error") and not any(map(record.cells.get, columns.captions)):
            report.leave_out("rows with an error in place of a caption", record.where)
            continue
        names = ["?"]
        try:
            names = [record.folder + str(name) for name in _names(record, columns.file_name)]
            ids, split = _names(record, columns.id), _split(record, columns.split)
            if columns.captions and not table.id_heads:
                _first_of(record, columns.captions)
        except ValueError as error:
            report.bad_row(f"{record.where}, image {names[0]:.60}: {error}. Mend that row.")
            continue
        for name in names:
            is_own = len(names) > 1 or (record.folder and f"{record.folder}{ids[0]}" == name)
            image_id = name if is_own else ids[0]
            image = CaptionedImage(image_id, name, split, (), record.size, record.where)
            if (part := part_of.setdefault((name, split), record.part)) != record.part:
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


def _names(record: Record, heads: Sequence[str]) -> list[int | str]:
    """Several photos may share a row, as those of one product do."""
    cell = _first_of(record, heads)
    if isinstance(cell, str) and not record.photo:
        cell = unpacked(cell) if cell.endswith("]") else several_photos(cell.strip())
    names = map(name_in, cell if isinstance(cell, list) and cell else [cell])
    texts = (without_number(n) if isinstance(n, str) else "" if n is None else n for n in names)
    return list(dict.fromkeys(map(as_id, texts)))


def _openings_to_drop(
    images: Sequence[CaptionedImage], where: str, options: ReadingOptions
) -> dict[str, str]:
    captions = [caption for image in images for caption in image.captions]
    openings = {} if options.shared_opening == "keep" else suspect_openings(captions)
    if openings and options.shared_opening is None:
        raise UserError(
            f"{where}: captions start with {min(openings.values())!r:.200}, which may be an echoed "
            "prompt. Say what to do with --shared-opening drop or --shared-opening keep."
        )
    return openings


def _without(
    openings: Mapping[str, str], images: list[CaptionedImage], what: str, report: ReadingReport
) -> list[CaptionedImage]:
    def rest(caption: str) -> str:
        if caption in openings:
            report.count(f"captions whose {what} was dropped")
        return caption.removeprefix(openings.get(caption, "")).strip()

    return [dataclasses.replace(i, captions=tuple(map(rest, i.captions))) for i in images]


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
