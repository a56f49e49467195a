"""From a table to an entry for each image."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.cleaning import cleaned_together
from input_pipeline.readers.image_names import several_photos, without_number
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import Photo
from input_pipeline.readers.plain_text import as_id, as_split
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.tables.cells import captions_in, fact_in, flattened, is_true
from input_pipeline.readers.tables.columns import Columns, Wanted, choose_columns
from input_pipeline.readers.tables.reviews import accepted
from input_pipeline.readers.tables.table import Record, Table


class Entries(NamedTuple):
    images: list[CaptionedImage]
    columns: Columns
    found: set[str | None]  # which of the columns that the user named the file has
    photo_of: dict[str, Photo]  # those inside the file, by the images' file names
    is_reviewed: bool


def entries_of(
    table: Table, where: str, wanted: Wanted, options: ReadingOptions, report: ReadingReport
) -> Entries:
    paths = [name for name in (wanted.image, wanted.caption, *wanted.facts) if name and "." in name]
    if wanted.role in ("captions", "references"):
        table = accepted(table, where, wanted, report)
    if table.is_reviewed:  # what was said of other files' columns is not meant for these
        wanted = wanted._replace(image=None, caption=None)
    else:
        records = (flattened(record, paths, report) for record in table.records)
        table = table._replace(records=[record for record in records if record.cells])
    if not table.records:
        raise UserError(f"{where} lists no images, and no captions. Check that it is whole.")
    columns = choose_columns(table, wanted, where)
    rows = list(_rows(table, columns, options, report))
    marks = collections.defaultdict(set)
    for image, record, _ in rows:
        marks[image.file_name].add(record.photo and (image.split, record.photo.mark))
    # Rows that disagree on an image's split stay apart, to be refused.
    groups: dict[CaptionedImage, tuple[str, list[str]]] = {}
    photo_of: dict[str, Photo] = {}
    facts_of = collections.defaultdict[CaptionedImage, dict[str, str]](dict)
    for image, record, captions in rows:
        if record.photo and len(marks[image.file_name]) > 1:  # shards may each count from 0
            name = f"{image.split}/{record.photo.mark}/{image.file_name}".lstrip("/")
            own_id = name if str(image.id) == image.file_name else image.id
            image = dataclasses.replace(image, id=own_id, file_name=name)
        if record.photo:
            photo_of.setdefault(image.file_name, Photo(image.file_name, record.photo.read))
        if columns.facts and not _add_facts(facts_of[image], record, columns, report):
            continue
        is_repeat = table.id_heads and image in groups
        part, own = groups.setdefault(image, (record.part, []))
        if part != record.part:
            raise UserError(
                f"{image} is in two of the file's tables, {part} and {record.part}. "
                "Save the one to read as a file of its own."
            )
        if is_repeat and captions in ([], own):
            report.leave_out("exact repeats of an image's entry", image)
        else:
            own.extend(captions)
    if not groups:
        last = report.left_out.get("bad rows", [""])[-1]
        raise UserError(f"{where} has no row that can be used. {last}")
    every = [caption for _, own in groups.values() for caption in own]
    opening = options.shared_opening
    clean = iter(every if table.is_reviewed else cleaned_together(every, where, opening, report))
    images = [
        dataclasses.replace(
            image,
            captions=tuple(itertools.islice(clean, len(own))),
            facts=tuple(sorted(facts_of.get(image, {}).items())),
        )
        for image, (_, own) in groups.items()
    ]
    report.note(f"{where}: {_description(images, columns)}")
    if table.is_reviewed and not wanted.facts and (further := table.positions[4:]):
        report.note(f"{where} also has {some_of(further)}. To learn with those, pass --facts.")
    for head in columns.photos[:1]:
        report.note(f"{where} names photos in {head!r}. To go by it, pass --image-column {head!r}.")
    return Entries(images, columns, columns.found, photo_of, table.is_reviewed)


def _add_facts(
    facts: dict[str, str], record: Record, columns: Columns, report: ReadingReport
) -> bool:
    """Any of an image's rows may give a fact, but they must agree. False for a bad row."""
    for name, heads in columns.facts.items():
        try:
            value = fact_in([record.cells.get(head) for head in heads])
            if value and facts.setdefault(name, value) != value:
                raise ValueError(f"it is {value!r:.60} here, and {facts[name]!r:.60} above")
        except ValueError as error:
            report.bad_row(f"{record.where}, the fact {name!r}: {error}. Mend that row.")
            return False
    return True


def _rows(
    table: Table, columns: Columns, options: ReadingOptions, report: ReadingReport
) -> Iterator[tuple[CaptionedImage, Record, list[str]]]:
    """Each image of each row, with the row's captions."""
    outer = {head.partition(".")[0] for head in columns.captions}
    for record in (row for whole in table.records for row in _paired(whole, columns)):
        cells = [record.cells[head] for head in columns.captions if head in record.cells]
        errors = (cell for head, cell in record.cells.items() if head.partition(".")[0] == "error")
        if not any(cells) and any(errors):
            report.leave_out("rows with an error in place of a caption", record.where)
            continue
        names = ["?"]
        try:
            names = [record.folder + str(name) for name in _names(record, columns.file_name)]
            ids, split = _names(record, columns.id), _split(record, columns.split)
            is_listed = cells or table.id_heads or not outer
            if not is_listed and outer.isdisjoint(head.partition(".")[0] for head in record.cells):
                _first_of(record, columns.captions)
        except ValueError as error:
            report.bad_row(f"{record.where}, image {names[0]:.60}: {error}. Mend that row.")
            continue
        is_own = len(names) > 1 or (record.folder and f"{record.folder}{ids[0]}" == names[0])
        images = [
            CaptionedImage(name if is_own else ids[0], name, split, (), record.size, record.where)
            for name in names
        ]
        prompt = "".join(str(record.cells.get(head, "")) for head in columns.prompts[:1])
        cleaned = captions_in(tuple(cells), prompt, images[0], report)
        captions = [str(cell or "") for cell in cells] if table.is_reviewed else list(cleaned)
        if 1 < len(names) == sum(len(options.captions_in(caption)) for caption in captions):
            report.bad_row(
                f"{images[0]}: its row has {len(names)} photos and {len(names)} captions, which "
                "could be one for each or all for all. Give each photo a row of its own."
            )
        else:
            yield from ((image, record, captions) for image in images)


def _paired(record: Record, columns: Columns) -> Iterator[Record]:
    """A row for each item of a list that holds names and captions, as shots.src and shots.alt."""
    image = columns.file_name[0]
    inside = f"{image.rpartition('.')[0]}."
    heads = [h for h in (image, *columns.captions) if h.startswith(inside) and h in record.cells]
    if len(heads) > 1 and all(isinstance(record.cells[head], tuple) for head in heads):
        for item in zip(*(record.cells[head] for head in heads), strict=False):
            cells = {**record.cells, **dict(zip(heads, item, strict=True))}
            yield from _paired(record._replace(cells=cells), columns)
    else:
        yield record


def _first_of(record: Record, heads: Sequence[str]) -> Any:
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
    cell = several_photos(cell.strip()) if isinstance(cell, str) and not record.photo else cell
    names = cell if isinstance(cell, list | tuple) and cell else [cell]
    texts = (without_number(n) if isinstance(n, str) else "" if n is None else n for n in names)
    return list(dict.fromkeys(map(as_id, texts)))


def _description(images: Sequence[CaptionedImage], columns: Columns) -> str:
    def listed(heads: Sequence[str]) -> str:
        return ", ".join(f'"{head.rstrip()}"' for head in heads)

    parts = [f"{len(images):,} images from {listed(columns.file_name[:1])}"]
    if columns.id[0] != columns.file_name[0]:
        parts.append(f"ids from {listed(columns.id[:1])}")
    if columns.facts:
        parts.append(f"facts from {listed([h for heads in columns.facts.values() for h in heads])}")
    if columns.split:
        parts.append(f"splits from {listed(columns.split)}")
    if example := next((image for image in images if any(image.captions)), None):
        parts.append(
            f"{sum(len(i.captions) for i in images if i.captions != ('',)):,} captions from "
            f"{listed(columns.captions)}, such as {example.captions[0][:60]!r} for "
            + example.file_name
        )
    if unread := [*columns.others, *columns.prompts]:
        parts.append(f"not read: {listed(unread[:8])}")
    return "; ".join(parts)
