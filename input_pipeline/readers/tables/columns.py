"""Which columns of a table hold the image, its captions and its split.

The user's word counts first, then a known head, and then what the cells hold.
"""

import dataclasses
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.records import SPLIT_OF_NAME
from input_pipeline.readers.tables.contents import (
    holds_names,
    holds_photos,
    holds_sentences,
    holds_splits,
    is_true,
)
from input_pipeline.readers.tables.table import Table

MAP_KEY = "the map's key"  # the column that the keys of a map from image to captions go in
UNNAMED = "column "  # and its number: the head of a column that has none

# Heads are compared without case, spaces or punctuation. Those for images are in order of
# preference: a bare "id" comes late, as it often numbers the rows.
_FILE_HEADS = (
    *("filename", "imagename", "imagefile", "imagefilename", "imagepath", "filepath"),
    *("image", "img", "photo", "picture", "file", "path"),
)
_ID_HEADS = ("imageid", "cocoid", "imgid", "photoid")
_LAST_HEADS = ("themapskey", "id", "imgname", "imgpath", "images", "key", "name", "imageurl", "url")
_IMAGE_HEADS = (*_FILE_HEADS, *_ID_HEADS, *_LAST_HEADS)
_SPLIT_HEADS = ("splits", "set", "subset", "partition", "datasplit", "dataset", "setname")

_NUMBERED = r"s?\d*"
_CAPTION = f"caption{_NUMBERED}"
_TEXT = f"(text|comment|description|sentence|raw|report|paragraph|phrase|annotation){_NUMBERED}"
_ABOUT_CAPTIONS = r"(?!.*tok).*(caption|sentence).*"
_TRUTH = (
    r"(ref|reference|gt|groundtruth|truth|true|real|target|gold|human|actual)"
    f"(caption|text|sentence|report)?{_NUMBERED}"
)
_PREDICTION = (
    r".*(predict|generated|hypothes).*|"
    r"(pred|hyp|gen|generation|candidate|model|output|response|res)(caption|text|sentence|output)?|preds"
)
_SAMPLED_ROWS = 100

_Sample: TypeAlias = Mapping[str, Sequence[Any]]  # the first cells of each column


class ColumnError(UserError):
    """No column fits, or two do."""


class Columns(NamedTuple):
    """Heads. A row is named by the first of `file_name`, and of `id`, that it has."""

    file_name: tuple[str, ...]
    id: tuple[str, ...]
    captions: tuple[str, ...]
    split: tuple[str, ...]  # one that names the split, or a yes or no for each split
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

    def choose(self, table: Table, where: object) -> Columns:
        heads = list(dict.fromkeys(head for record in table.records for head in record.cells))
        rows = [record.cells for record in table.records[:_SAMPLED_ROWS]]
        sample = {head: [row[head] for row in rows if head in row] for head in heads}
        given = self._given(self.image, heads, table.is_grid)[:1]
        file_name, image_id = (given, given) if given else _image_heads(sample, table.id_heads)
        if not file_name:
            raise self.unknown(where, "image", heads)
        rest = {head: cells for head, cells in sample.items() if head != file_name[0]}
        captions: tuple[str, ...] = ()
        if self.role != "splits":
            captions = (
                self._given(self.caption, heads, table.is_grid)
                or ((table.caption_head,) if table.caption_head else ())
                or self.caption_heads(rest, where)
            )
            if not captions and not table.lists_images:
                captions = self._only_sentences(rest)
                if not captions:
                    raise self.unknown(where, "caption", heads)
        read = {image_id[0], *captions}
        others = tuple(head for head in rest if head not in read and holds_sentences(rest[head]))
        return Columns(file_name, image_id, captions, _split_heads(rest, table), others)

    def caption_heads(self, sample: _Sample, where: object) -> tuple[str, ...]:
        """By their heads; several if those are numbered: caption_1, caption_2."""
        if given := self._given(self.caption, list(sample), is_grid=False):
            return given
        own, other = self._own_and_other
        prose = [head for head, cells in sample.items() if holds_sentences(cells)]
        fitting = (
            _matching(sample, _CAPTION)
            or _matching(prose, _TEXT)
            or _matching(prose, f"(?!(?:{other})$){_ABOUT_CAPTIONS}")
        )
        fitting = list(dict.fromkeys(fitting + _matching(prose, own)))
        fitting = fitting or _matching(sample, _TEXT) or _matching(sample, own)
        chosen = tuple(head for head in fitting if _unnumbered(head) == _unnumbered(fitting[0]))
        if any(head not in chosen and sample[head] != sample[chosen[0]] for head in fitting):
            raise ColumnError(
                f"{where}: the captions could be in {' or '.join(map(repr, fitting[:5]))}. "
                f"Say which with {self.caption_flag}."
            )
        return chosen

    @property
    def _own_and_other(self) -> tuple[str, str]:
        return (_PREDICTION, _TRUTH) if self.role == "results" else (_TRUTH, _PREDICTION)

    def _only_sentences(self, sample: _Sample) -> tuple[str, ...]:
        """With no header, other words in a row could be a caption's end, cut off at a comma."""
        wordy = [
            head
            for head, cells in sample.items()
            if holds_sentences(cells)
            or (_is_bare(sample) and not (holds_names(cells) or holds_splits(cells)))
        ]
        is_clear = len(wordy) == 1 and not _matching(wordy, self._own_and_other[1])
        return tuple(wordy) if is_clear else ()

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


def _image_heads(
    sample: _Sample, prescribed_ids: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that may hold a row's file name, and its id, each in order of preference."""

    def ranked(known: Sequence[str]) -> list[str]:
        fitting = [head for head in sample if _plain(head) in known and _can_name(sample[head])]
        return sorted(fitting, key=lambda head: known.index(_plain(head)))

    names = ranked(_IMAGE_HEADS)
    ids = [*(head for head in prescribed_ids if head in sample), *ranked(_ID_HEADS)]
    photos = [head for head, cells in sample.items() if holds_photos(cells)]
    if not names:
        is_pair = _is_bare(sample) and len(sample) == 2
        evident = photos or [head for head in sample if is_pair and holds_names(sample[head])]
        names = evident if len(evident) == 1 else []
    elif _plain(names[0]) == "id" and len(photos) == 1 and "://" not in sample[photos[0]][0]:
        # Unless there is one for each photo, the ids number the captions.
        if len(set(map(str, sample[names[0]]))) == len(set(sample[photos[0]])):
            ids.append(names[0])
        names = photos
    return tuple(names), (*ids, *names)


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


def _unnumbered(head: str) -> str:
    return re.sub(f"{_NUMBERED}$", "", _plain(head))


def _is_bare(sample: _Sample) -> bool:
    return all(head.startswith(UNNAMED) for head in sample)


def _split_heads(sample: _Sample, table: Table) -> tuple[str, ...]:
    """A column with an unknown head counts if it tells several splits apart."""
    named = _matching(sample, "split") or [
        head
        for head, cells in sample.items()
        if holds_splits(cells)
        and (
            _plain(head) in _SPLIT_HEADS
            or _is_bare(sample)
            or len({str(record.cells.get(head)) for record in table.records}) > 1
        )
    ]
    ticks = [head for head in sample if head.lower() in SPLIT_OF_NAME]
    rows = zip(*(sample[head] for head in ticks), strict=False)
    is_ticked = len(ticks) > 1 and all(sum(map(is_true, row)) == 1 for row in rows)
    return tuple(named[:1] or (ticks if is_ticked else ()))
