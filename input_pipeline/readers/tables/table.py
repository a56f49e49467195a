"""The one shape that all readers of captions produce."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from input_pipeline.readers.records import Size, split_named


class Record(NamedTuple):
    where: str  # its file and place, for messages
    cells: Mapping[str, Any]  # by column
    size: Size | None = None
    part: str = ""  # the sheet or key that it lies under, in a file of several tables


class Table(NamedTuple):
    """A file's rows.

    Attributes:
      records: One for each caption or each image.
      is_grid: Whether its columns have positions, so that a number can choose one.
      id_heads: Of a list of images, as in COCO's and Karpathy's files: where their ids may be.
        The images of such a list need not have captions.
      caption_head: The column of captions, where the format prescribes one.
    """

    records: Sequence[Record]
    is_grid: bool = False
    id_heads: tuple[str, ...] = ()
    caption_head: str | None = None

    @property
    def lists_images(self) -> bool:
        return bool(self.id_heads)


def joined(parts: Mapping[str, Table]) -> Table:
    """The sheets of a workbook, or the keys of a JSON object. Each may be named after a split."""
    records = []
    for name, part in parts.items():
        split = split_named(name)
        for record in part.records:
            cells = record.cells
            if split and "split" not in cells:
                cells = {**cells, "split": split}
            records.append(record._replace(cells=cells, part=f"{name}/{record.part}".rstrip("/")))
    return max(parts.values(), key=lambda part: len(part.records))._replace(records=records)
