"""The one shape that all readers of captions produce."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from input_pipeline.readers.records import Size, split_named

UNNAMED = "column "  # and its number: the head of a column that has none


class HeldPhoto(NamedTuple):
    """A photo that lies inside the table's file."""

    mark: str  # tells it from another photo of the same name
    read: Callable[[], bytes]


class Record(NamedTuple):
    where: str  # its file and place, for messages
    cells: Mapping[str, Any]  # by column
    size: Size | None = None
    split: str = ""  # of its sheet, key or folder; a column of splits goes before it
    part: str = ""  # the sheet or key that it lies under, in a file of several tables
    folder: str = ""  # that its image's name is relative to, with a final "/"
    photo: HeldPhoto | None = None


class Table(NamedTuple):
    records: Sequence[Record]  # one for each caption or each image
    positions: Sequence[str] = ()  # its heads, where they have an order for a number to go by
    id_heads: tuple[str, ...] = ()  # only of a list of images, as in COCO's and Karpathy's files
    caption_head: str | None = None  # where the format prescribes one
    image_head: str | None = None  # likewise
    is_reviewed: bool = False  # then a person has read each caption, and it needs no cleaning


def joined(parts: Mapping[str, Table]) -> Table:
    """The sheets of a workbook, or the keys of a JSON object. Each may be named after a split."""
    records = [
        row._replace(split=row.split or split_named(name), part=f"{name}/{row.part}".rstrip("/"))
        for name, part in parts.items()
        for row in part.records
    ]
    return max(parts.values(), key=lambda part: len(part.records))._replace(records=records)
