"""JSON as a table: a list of records, a map from image to captions, or a map from split to either.

Each may lie at any depth. COCO's and Karpathy's files are lists of records under "images".
"""

import collections
import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import is_photo, looks_like_name
from input_pipeline.readers.plain_text import as_id, json_lines, parse_json
from input_pipeline.readers.records import ReadingReport, Size, split_named
from input_pipeline.readers.tables import label_studio
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.grids import GridRow, read_grid
from input_pipeline.readers.tables.table import Record, Table, joined

# A comment or a Markdown fence above it is refused as bad JSON, not as a table with no header.
START = re.compile(r'\s*((//|```).*\s*)?(\{|\[\s*([{\[\]"]|\d+\s*(,|\]\s*$)))')
_TWO_LINES = re.compile(r"\s*\{[^\n]+\s+^\{", re.MULTILINE)
_MAP_KEY = "the map's key"  # the column that the keys of a map from image to captions go in
_MAX_DEPTH = 8


def read_json_table(path: Path, text: str, wanted: Wanted, report: ReadingReport) -> Table:
    try:
        document = parse_json(text, object_pairs_hook=_as_dict)
    except ValueError as error:
        if str(error).startswith("Extra data") or _TWO_LINES.match(text):
            return Table(list(_of_items(json_lines(path, text, report), wanted, report)))
        raise UserError(
            f"{path} is not whole JSON ({error}). Mend it there, as JSON allows no comments, "
            "fences or trailing commas; or download it again."
        ) from None
    return _table(document, str(path), wanted, report)


def _as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if found[key] != value:
            raise ValueError(f"the key {key!r:.60} stands twice in one object")
    if "raw" in found:
        found.pop("tokens", None)  # Karpathy's go unused, and would take most of the memory
    return found


def _table(value: Any, where: str, wanted: Wanted, report: ReadingReport) -> Table:
    if isinstance(value, list):
        items = [(f"{where}, record {number}", item) for number, item in enumerate(value, 1)]
        if value and label_studio.is_task(value[0]):
            return label_studio.read_tasks(items, report)
        if all(isinstance(item, list) for item in value):
            return read_grid((GridRow(*item) for item in items), wanted, report)
        return Table(list(_of_items(items, wanted, report)))
    if isinstance(images := value.get("images"), list) and any(type(i) is dict for i in images):
        return _of_image_list(value, where, report)
    if columns := _as_columns(value, wanted):
        return _table(columns, where, wanted, report)
    if not wanted.fit(value, surely=True) and (keys := _keys_of_tables(value, wanted)):
        return joined({key: _table(value[key], f"{where}, {key}", wanted, report) for key in keys})
    if wanted.names_image(value) and not _is_map_of_images(value):
        return Table([Record(f"{where}, record 1", value)])
    return Table(list(_of_map(value, where, wanted)))


def _is_map_of_images(value: dict[str, Any]) -> bool:
    """As opposed to one of splits, such as "val2014", or of scores, such as "Bleu_4"."""
    keys = (key for key, inner in value.items() if not isinstance(inner, float))
    return sum(looks_like_name(key) and not split_named(key) for key in keys) > len(value) / 2


def _keys_of_tables(value: dict[str, Any], wanted: Wanted, depth: int = _MAX_DEPTH) -> list[str]:
    """As opposed to those of "info", "licenses" and the like."""

    def is_table(inner: Any) -> bool:
        if isinstance(inner, dict):
            return _is_map_of_images(inner) or bool(_keys_of_tables(inner, wanted, depth - 1))
        row = inner[0] if inner and isinstance(inner[0], dict) else {}
        return wanted.names_image(row, surely=not wanted.names_caption(row))

    inside = [key for key in value if depth and isinstance(value[key], list | dict)]
    return (
        []
        if _is_map_of_images(value)
        else [k for k in inside if split_named(k) or is_table(value[k])]
    )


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
        elif isinstance(item, dict) or wanted.role == "names":
            yield Record(where, item if isinstance(item, dict) else {"image": item})
        else:
            report.bad_row(f"{where} reads {item!r:.80}. It needs an image and a caption.")


def _of_map(value: dict[str, Any], where: str, wanted: Wanted) -> Iterator[Record]:
    for key, inner in value.items():
        is_list_of_records = isinstance(inner, list) and inner and isinstance(inner[0], dict)
        for item in inner if is_list_of_records else [inner]:
            if not isinstance(item, dict):
                is_split = wanted.role == "names" and isinstance(item, str) and split_named(item)
                item = {"split" if is_split else "caption": item}
            yield Record(f"{where}, key {key:.80}", {_MAP_KEY: key, **item})


def _of_image_list(document: dict[str, Any], where: str, report: ReadingReport) -> Table:
    """Captions lie in the images, or beside them in a list that refers to their ids."""
    records = []
    for number, image in enumerate(document["images"]):
        place = f"{where}, images[{number}]"
        try:
            records.append(Record(place, image, _size(image)))
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
            report.bad_row(f"{place} reads {image!r:.80}. Its width and height must be numbers.")
    if any("sentences" in record.cells for record in records):
        return Table(records, id_heads=("cocoid", "imgid", "id"), caption_head="sentences")
    head = next((h for h in ("annotations", "captions", "sentences") if document.get(h)), None)
    if head is None:
        return Table(records, id_heads=("id",))
    if not isinstance(document[head], list):
        raise UserError(f"{where}: {head} is not a list. Give a COCO captions file.")
    ids = [_id(record.cells, "id" if "id" in record.cells else "image_id") for record in records]
    known, annotations_of = set(ids) - {None}, collections.defaultdict(list)
    for number, annotation in enumerate(document[head]):
        if (image_id := _id(annotation, "image_id")) in known:
            annotations_of[image_id].append(annotation)
        else:
            report.bad_row(
                f"{where}, {head}[{number}], image {image_id}: no image has that id. "
                "Each annotation needs a caption, and the image_id of one of the file's images."
            )
    records = [
        record._replace(cells={**record.cells, head: annotations_of.pop(image_id, [])})
        for record, image_id in zip(records, ids, strict=True)
    ]
    return Table(records, id_heads=("id",), caption_head=head)


def _size(image: dict[str, Any]) -> Size | None:
    """In a list of images, unlike in other tables, "width" and "height" are surely the photo's."""
    return (int(image["width"]), int(image["height"])) if image.get("width") else None


def _id(record: Any, key: str) -> int | str | None:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return as_id(record[key])
    return None
