"""JSON as a table: a list of records, a map from image to captions, or a map from split to either.

Each may lie at any depth. COCO's and Karpathy's files are lists of records under "images".
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import is_photo, looks_like_name
from input_pipeline.readers.plain_text import as_id, describe, json_lines, parse_json
from input_pipeline.readers.records import ReadingReport, split_named
from input_pipeline.readers.tables import label_studio
from input_pipeline.readers.tables.columns import MAP_KEY, Wanted
from input_pipeline.readers.tables.grids import GridRow, read_rows
from input_pipeline.readers.tables.table import Record, Table, joined

# A comment or a Markdown fence above it is refused as bad JSON, not as a table with no header.
_START = re.compile(r'\s*((//|```).*\s*)?(\{|\[\s*([{\[\]"]|\d+\s*(,|\]\s*$)))')
_MAX_DEPTH = 8
_MALFORMED = (KeyError, TypeError, AttributeError, ValueError, OverflowError)


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def read_json_table(path: Path, text: str, wanted: Wanted, report: ReadingReport) -> Table:
    try:
        document = parse_json(text, object_pairs_hook=_as_dict)
    except ValueError as error:
        if not _is_json_lines(text, error):
            raise UserError(
                f"{path} is not whole JSON ({error}). Mend it there, as JSON allows no comments, "
                "fences or trailing commas; or download it again."
            ) from None
        return Table(list(_of_items(json_lines(path, text, report), wanted, report)))
    return _table(document, str(path), wanted, report)


def _as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise ValueError(f"the key {key!r:.60} stands twice in one object")
    if "raw" in found:
        found.pop("tokens", None)  # Karpathy's go unused, and would take most of the memory
    return found


def _is_json_lines(text: str, error: ValueError) -> bool:
    more_follows = isinstance(error, json.JSONDecodeError) and error.msg == "Extra data"
    return more_follows or re.match(r"\s*\{[^\n]+\s+^\{", text, re.MULTILINE) is not None


def _table(value: Any, where: str, wanted: Wanted, report: ReadingReport) -> Table:
    if isinstance(value, list):
        items = [(f"{where}, record {number}", item) for number, item in enumerate(value, 1)]
        if value and label_studio.is_task(value[0]):
            return label_studio.read_tasks(items, report)
        if value and all(isinstance(item, list) for item in value):
            return read_rows((GridRow(*item) for item in items), wanted, report)
        return Table(list(_of_items(items, wanted, report)))
    images = value.get("images")
    if isinstance(images, list) and any(isinstance(image, dict) for image in images):
        return _of_image_list(value, where, report)
    if columns := _as_columns(value, wanted):
        return _table(columns, where, wanted, report)
    if not wanted.fit(value, surely=True) and (keys := _keys_of_tables(value, wanted)):
        parts = {key: _table(value[key], f"{where}, {key}", wanted, report) for key in keys}
        return joined(parts)
    if wanted.names_image(value) and not _is_map_of_images(value):
        return Table([Record(f"{where}, record 1", value)])
    return Table(list(_of_map(value, where, wanted)))


def _is_map_of_images(value: dict[str, Any]) -> bool:
    """As opposed to one of splits, such as "val2014", or of scores, such as "Bleu_4"."""
    keys = (key for key, inner in value.items() if not isinstance(inner, float))
    return sum(looks_like_name(key) and not split_named(key) for key in keys) > len(value) / 2


def _keys_of_tables(value: dict[str, Any], wanted: Wanted, depth: int = 0) -> list[str]:
    """As opposed to those of "info", "licenses" and the like."""
    if depth > _MAX_DEPTH or _is_map_of_images(value):
        return []

    def is_table(key: str, inner: Any) -> bool:
        if not isinstance(inner, list | dict):
            return False
        if split_named(key):
            return True
        if isinstance(inner, dict):
            return _is_map_of_images(inner) or bool(_keys_of_tables(inner, wanted, depth + 1))
        return bool(inner) and isinstance(inner[0], dict) and _is_record(inner[0], wanted)

    return [key for key, inner in value.items() if is_table(key, inner)]


def _is_record(value: dict[str, Any], wanted: Wanted) -> bool:
    is_captioned = wanted.names_image(value) and wanted.names_caption(value)
    return is_captioned or wanted.names_image(value, surely=True)


def _as_columns(value: dict[str, Any], wanted: Wanted) -> list[dict[str, Any]]:
    """The records of a map from column to cells, as pandas and Hugging Face write tables."""
    if not all(isinstance(cells, list | dict) for cells in value.values()) or not wanted.fit(value):
        return []
    columns = {h: c if isinstance(c, dict) else dict(enumerate(c)) for h, c in value.items()}
    rows, *others = (column.keys() for column in columns.values())
    if any(other != rows for other in others):
        return []
    return [{head: column[row] for head, column in columns.items()} for row in rows]


def _of_items(
    items: Iterable[tuple[str, Any]], wanted: Wanted, report: ReadingReport
) -> Iterator[Record]:
    for where, item in items:
        if isinstance(item, dict) and item and all(map(is_photo, item)):
            yield from _of_map(item, where, wanted)
        elif isinstance(item, dict):
            yield Record(where, item)
        elif wanted.role == "names":
            yield Record(where, {"image": item})
        else:
            report.bad_row(f"{where} reads {item!r:.80}. It needs an image and a caption.")


def _of_map(value: dict[str, Any], where: str, wanted: Wanted) -> Iterator[Record]:
    for key, inner in value.items():
        is_list_of_records = isinstance(inner, list) and inner and isinstance(inner[0], dict)
        for item in inner if is_list_of_records else [inner]:
            if not isinstance(item, dict):
                is_split = wanted.role == "names" and isinstance(item, str) and split_named(item)
                item = {"split" if is_split else "caption": item}
            yield Record(f"{where}, key {key:.80}", {MAP_KEY: key, **item})


def _of_image_list(document: dict[str, Any], where: str, report: ReadingReport) -> Table:
    """Captions lie in the images, or beside them in a list that refers to their ids."""
    records = list(read_image_list(document["images"], where, report))
    head = next((h for h in ("annotations", "captions", "sentences") if document.get(h)), None)
    if any("sentences" in record.cells for record in records):
        return Table(records, id_heads=("cocoid", "imgid", "id"), caption_head="sentences")
    if head is None:
        return Table(records, id_heads=("id",))
    if not isinstance(document[head], list):
        raise UserError(f"{where}: {head} is not a list. Give a COCO captions file.")
    annotations_of: dict[object, list[Any]] = {}
    for number, record in enumerate(records):
        own: list[Any] = []
        with contextlib.suppress(ValueError):  # which is reported when the row is read
            annotations_of.setdefault(
                as_id(record.cells.get("id", record.cells.get("image_id"))), own
            )
        records[number] = record._replace(cells={**record.cells, head: own})
    for number, annotation in enumerate(document[head]):
        image_id: int | str = "?"
        try:
            if (image_id := as_id(annotation["image_id"])) not in annotations_of:
                raise ValueError("no image has that id")
            annotations_of[image_id].append(annotation)
        except _MALFORMED as error:
            report.bad_row(
                f"{where}, {head}[{number}], image {image_id}: {describe(error)}. "
                "Each annotation needs a caption, and the image_id of one of the file's images."
            )
    return Table(records, id_heads=("id",), caption_head=head)


def read_image_list(entries: list[Any], where: object, report: ReadingReport) -> Iterator[Record]:
    """In such a list, unlike in other tables, "width" and "height" are surely the photo's."""
    for number, entry in enumerate(entries):
        place = f"{where}, images[{number}]"
        try:
            size = (int(entry["width"]), int(entry["height"])) if entry.get("width") else None
        except _MALFORMED as error:
            report.bad_row(
                f"{place}: {describe(error)}. "
                "Each image needs an id, and may have a file_name, width and height."
            )
        else:
            yield Record(place, entry, size)
