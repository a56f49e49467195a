"""Which columns of a table, or keys of a JSON record, hold what."""

import ast
import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from input_pipeline.readers.plain_text import as_id, as_split, as_text
from input_pipeline.readers.records import CaptionedImage

# Each in order of preference, without case, spaces or punctuation.
_FILE_HEADS = (
    *("filename", "imagename", "imagefile", "imagefilename", "imagepath", "filepath"),
    *("image", "img", "photo", "picture", "file", "path"),
)
_ID_HEADS = ("imageid", "imgid", "photoid")
_CAPTION_HEADS = ("caption", "text", "comment", "description", "sentence", "raw")


class Columns(NamedTuple):
    """Positions in a row."""

    file_name: int
    id: int
    captions: tuple[int, ...]
    split: int | None

    def image(self, row: Sequence[Any], where: str) -> CaptionedImage:
        return CaptionedImage(
            id=as_id(row[self.id]),
            file_name=str(as_id(row[self.file_name])),
            split="" if self.split is None else as_split(row[self.split]),
            captions=tuple(text for column in self.captions for text in _captions(row[column])),
            where=where,
        )


@dataclasses.dataclass(frozen=True)
class ColumnNames:
    """The names that the user gave, if any. A file of splits needs no captions."""

    image: str | None = None
    caption: str | None = None
    needs_captions: bool = True

    def find(self, header: Sequence[str]) -> Columns | None:
        heads = [_plain(head) for head in header]

        def first(names: Sequence[str]) -> int | None:
            return next((heads.index(name) for name in names if name in heads), None)

        # A bare "id" comes last, as it often numbers the rows.
        image = first([_plain(self.image)] if self.image else [*_FILE_HEADS, *_ID_HEADS, "id"])
        captions = self._caption_columns(heads)
        if image is None or (self.needs_captions and not captions):
            return None
        image_id = None if self.image else first(_ID_HEADS)
        return Columns(image, image if image_id is None else image_id, captions, first(["split"]))

    def _caption_columns(self, heads: Sequence[str]) -> tuple[int, ...]:
        """Several where they are numbered: caption_1, caption_2."""
        names = [re.escape(_plain(self.caption))] if self.caption else _CAPTION_HEADS
        for name in names:
            pattern = name if self.caption and name in heads else rf"{name}s?\d*"
            if found := tuple(n for n, head in enumerate(heads) if re.fullmatch(pattern, head)):
                return found
        return ()

    def advice(self) -> str:
        return (
            f"It needs a column for the image ({self.image or 'image, file_name, image_id'}) and "
            f"one for the caption ({self.caption or 'caption, text, comment'}). "
            "Name yours with --image-column and --caption-column."
        )


def _plain(head: str) -> str:
    return re.sub(r"[\W_]", "", head.casefold())


def _captions(cell: object) -> list[str]:
    # pandas and Hugging Face write a list of captions into one cell as its Python or JSON text.
    if isinstance(cell, str) and re.fullmatch(r"""\[\s*["'].*["']\s*\]""", cell, re.DOTALL):
        try:
            cell = ast.literal_eval(cell)
        except SyntaxError:
            raise ValueError(f"{cell!r:.40} is not a whole list of captions") from None
    texts = cell if isinstance(cell, list) else [cell]
    return ["" if text is None else as_text(text) for text in texts]
