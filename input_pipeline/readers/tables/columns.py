"""Which columns of a table hold the image, its captions and its split."""

import dataclasses
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.records import SPLIT_OF_NAME
from input_pipeline.readers.tables.table import Table

MAP_KEY = "the map's key"  # the column that the keys of a map from image to captions go in
HEADER_ROWS = 20  # a header may stand under titles, within this many rows

# Heads are compared without case, spaces or punctuation. Those for images are in order of
# preference: a bare "id" comes late, as it often numbers the rows.
_FILE_HEADS = (
    *("filename", "imagename", "imagefile", "imagefilename", "imagepath", "filepath"),
    *("image", "img", "photo", "picture", "file", "path"),
)
_ID_HEADS = ("imageid", "cocoid", "imgid", "photoid")
_LAST_HEADS = ("themapskey", "id", "imgname", "imgpath", "images", "key", "name", "imageurl", "url")
_IMAGE_HEADS = (*_FILE_HEADS, *_ID_HEADS, *_LAST_HEADS)
_SPLIT_HEADS = ("splits", "set", "subset", "partition", "datasplit", "dataset")

_NUMBERED = r"s?\d*"
_CAPTION = f"caption{_NUMBERED}"
_TEXT = f"(text|comment|description|sentence|raw|report|paragraph|phrase|annotation){_NUMBERED}"
_ABOUT_CAPTIONS = r"(?!.*tok).*(caption|sentence).*"
_TRUTH = (
    r"(ref|reference|gt|groundtruth|truth|true|target|gold|human|actual)"
    f"(caption|text|sentence|report)?{_NUMBERED}"
)
_PREDICTION = (
    r".*(predict|generated|hypothes).*|"
    r"(pred|hyp|gen|generation|candidate|model|output|response|res)(caption|text|sentence|output)?|preds"
)
_SAMPLED_ROWS = 100


class ColumnError(UserError):
    """No column fits, or two do."""


class Columns(NamedTuple):
    """Heads. A row is named by the first of `file_name`, and of `id`, that it has."""

    file_name: tuple[str, ...]
    id: tuple[str, ...]
    captions: tuple[str, ...]
    split: str | None
    others: tuple[str, ...]  # that hold sentences, and are not read


@dataclasses.dataclass(frozen=True)
class ColumnNames:
    """What the user has said about columns.

    Attributes:
      image: A column's name or its number from 1. A file that lacks it is read as if none were
        given, so that files of several formats can go together.
      caption: Likewise.
      role: What the file is for. A file of splits needs no captions.
      caption_flag: The flag that gives `caption`, for messages.
      found: Which of `image` and `caption` some file has had.
    """

    image: str | None = None
    caption: str | None = None
    role: Literal["captions", "results", "splits"] = "captions"
    caption_flag: str = "--caption-column"
    found: set[str] = dataclasses.field(default_factory=set, compare=False)

    @property
    def numbers(self) -> list[int]:
        return [int(given) for given in (self.image, self.caption) if given and given.isdecimal()]

    def names_image(self, heads: Collection[str], surely: bool = False) -> bool:
        known = (*_FILE_HEADS, *_ID_HEADS) if surely else _IMAGE_HEADS
        return any(_plain(head) in known or _is_given(head, self.image) for head in heads)

    def names_caption(self, heads: Collection[str]) -> bool:
        pattern = "|".join([_CAPTION, _TEXT, _TRUTH, _PREDICTION])
        return bool(_matching(heads, pattern)) or any(_is_given(h, self.caption) for h in heads)

    def fit(self, heads: Collection[str], surely: bool = False) -> bool:
        if self.role == "splits" and self.names_image(heads, surely):
            return True
        return self.names_image(heads, surely) and self.names_caption(heads)

    def header_among(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The position of the header among a grid's first rows, if it has one."""
        for position, row in enumerate(rows[: 1 if self.numbers else None]):
            if self.fit(row):
                return position
        first = [cell for cell in rows[0] if cell] if rows else []
        if self.numbers and len(first) > 1 and first == list(map(str, range(len(first)))):
            return 0  # pandas numbers columns that have no names
        is_known = self.names_image(first) or (self.role != "splits" and self.names_caption(first))
        return 0 if is_known and len(first) > 1 else None

    def choose(self, table: Table, where: object) -> Columns:
        heads = list(dict.fromkeys(head for record in table.records for head in record.cells))
        sampled = [record.cells for record in table.records[:_SAMPLED_ROWS]]
        values = {head: [row[head] for row in sampled if head in row] for head in heads}

        def ranked(known: Sequence[str]) -> tuple[str, ...]:
            fitting = [h for h in heads if _plain(h) in known and _can_name(values[h])]
            return tuple(sorted(fitting, key=lambda head: known.index(_plain(head))))

        given = self._given(self.image, heads, table.is_grid)[:1]
        file_name = given or ranked(_IMAGE_HEADS)
        if not file_name:
            raise self.unknown(where, "image", heads)
        prescribed = [head for head in table.id_heads if head in heads]
        image_id = given or (*prescribed, *ranked(_ID_HEADS), *file_name)
        captions: tuple[str, ...] = ()
        if self.role != "splits":
            rest = {head: column for head, column in values.items() if head != file_name[0]}
            captions = (
                self._given(self.caption, heads, table.is_grid)
                or ((table.caption_head,) if table.caption_head else ())
                or self.caption_heads(rest, where)
            )
            if not captions and not table.lists_images:
                raise self.unknown(where, "caption", heads)
        read = {file_name[0], image_id[0], *captions}
        others = tuple(head for head in heads if head not in read and _has_sentences(values[head]))
        return Columns(file_name, image_id, captions, _split_head(values), others)

    def caption_heads(self, values: Mapping[str, Sequence[Any]], where: object) -> tuple[str, ...]:
        """Of columns with these sample `values`; several if numbered: caption_1, caption_2."""
        if given := self._given(self.caption, list(values), is_grid=False):
            return given
        own, other = (_PREDICTION, _TRUTH) if self.role == "results" else (_TRUTH, _PREDICTION)
        prose = [head for head, column in values.items() if _has_sentences(column)]
        fitting = (
            _matching(values, _CAPTION)
            or _matching(prose, _TEXT)
            or _matching(prose, f"(?!(?:{other})$){_ABOUT_CAPTIONS}")
        )
        fitting = list(dict.fromkeys(fitting + _matching(prose, own)))
        fitting = fitting or _matching(values, _TEXT) or _matching(values, own)
        if len({re.sub(f"{_NUMBERED}$", "", _plain(head)) for head in fitting}) > 1:
            raise ColumnError(
                f"{where}: the captions could be in {' or '.join(map(repr, fitting[:5]))}. "
                f"Say which with {self.caption_flag}."
            )
        return tuple(fitting)

    def _given(self, given: str | None, heads: Sequence[str], is_grid: bool) -> tuple[str, ...]:
        if given is None:
            return ()
        name = re.escape(_plain(given))
        if not given.isdecimal():
            found = _matching(heads, name) or _matching(heads, name + _NUMBERED)
        elif given in heads:
            found = [given]
        else:
            has_position = is_grid and self.role != "splits" and int(given) > 0
            found = list(heads[int(given) - 1 : int(given)]) if has_position else []
        if found:
            self.found.add(given)
        return tuple(found)

    def check_found(self, where: object) -> None:
        """Call it once all files are read."""
        for flag, given in (("--image-column", self.image), (self.caption_flag, self.caption)):
            if given is not None and given not in self.found:
                raise UserError(f"{where} has no column {given!r}. Check {flag}, or leave it out.")

    def unknown(self, where: object, what: str, heads: Sequence[str]) -> ColumnError:
        return ColumnError(
            f"{where} has no known column for the {what}, among "
            f"{some_of([f'{head!r:.60}' for head in heads], 12)}. Name the columns with "
            f"--image-column and {self.caption_flag}, or number them from 1 if there is no header."
        )


def is_id_head(head: str) -> bool:
    return _plain(head) in _ID_HEADS


def name_in(cell: Any) -> Any:
    """Hugging Face keeps a photo's name in a record, and some datasets in a list of one."""
    if isinstance(cell, dict):
        inner = {_plain(head): value for head, value in cell.items()}
        return next((inner[head] for head in _IMAGE_HEADS if inner.get(head) is not None), None)
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


@functools.lru_cache(maxsize=4096)
def _plain(head: str) -> str:
    return re.sub(r"[\W_]", "", head.casefold())


def _is_given(head: str, given: str | None) -> bool:
    if given is None or given.isdecimal():
        return False
    return bool(_matching([head], re.escape(_plain(given)) + _NUMBERED))


def _matching(heads: Collection[str], pattern: str) -> list[str]:
    return [head for head in heads if re.fullmatch(pattern, _plain(head)[:200])]


def _can_name(values: Sequence[Any]) -> bool:
    names = [name_in(value) for value in values]
    return not any(isinstance(name, list) for name in names) and (
        not names or any(name not in (None, "") for name in names)
    )


def _has_sentences(value: Any, depth: int = 4) -> bool:
    """Two words with a space between them, or letters of a script that may have no spaces."""
    if isinstance(value, str):
        return re.search(r"[^\W\d_]\W? [^\W\d_]|[\u0e00-\ud7ff]{2}", value[:200]) is not None
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and any(_has_sentences(item, depth - 1) for item in inner)


def _split_head(values: Mapping[str, Sequence[Any]]) -> str | None:
    """A column called "set" or the like counts only if it holds the names of splits."""
    named = _matching(values, "split") or [
        head
        for head, column in values.items()
        if _plain(head) in _SPLIT_HEADS
        and column
        and all(str(value).lower() in SPLIT_OF_NAME for value in column)
    ]
    return named[0] if named else None
