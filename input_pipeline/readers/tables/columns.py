"""Which columns of a table hold the image, its captions and its split.

The user's word settles it. Otherwise a column's head and its cells must agree on one reading.
"""

import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.image_names import identity, is_photo, looks_like_name
from input_pipeline.readers.records import SPLIT_OF_NAME
from input_pipeline.readers.tables.nested import leaves
from input_pipeline.readers.tables.table import Table

MAP_KEY = "the map's key"  # the column that the keys of a map from image to captions go in
UNNAMED = "column "  # and its number: the head of a column that has none

# Heads are compared without case, spaces or punctuation. Those for images go by preference.
_FILES = (
    *("filename", "imagename", "imagefile", "imagefilename", "imagepath", "filepath"),
    *("image", "img", "photo", "picture", "file", "path"),
)
_IDS = ("imageid", "cocoid", "imgid", "photoid")
_VAGUE = ("themapskey", "id", "imgname", "imgpath", "images", "key", "name", "imageurl", "url")
_IMAGES = (*_FILES, *_IDS, *_VAGUE)
_SPLITS = "splits|set|subset|partition|datasplit|dataset|setname"

_NUMBERED = r"s?\d*"
_CAPTION = f"caption{_NUMBERED}"
_TEXT = f"(text|comment|description|sentence|raw|report|paragraph|phrase|annotation){_NUMBERED}"
_TRUTH = (
    r"(ref|reference|gt|groundtruth|truth|true|real|target|gold|human|actual)"
    f"(caption|text|sentence|report)?{_NUMBERED}"
)
_PREDICTION = (
    r".*(predict|generated|hypothes).*|preds|"
    r"(pred|hyp|gen|generation|candidate|model|output|response|res)(caption|text|sentence|output)?"
)
_ANSWER = ".*(answer|response|output|completion|reply).*"
_MAY_BE_CAPTION = f"{_ANSWER}|alt.*|.*(caption|sentence|text|desc|title|summary).*"
_PROMPT = "(user|text)?(prompt|prefix|question|instruction|query|input)(text)?"
_ASIDE = (
    f"{_PROMPT}|tags|error|.*(tok|note|licen|credit|copyright|source|author|keyword|system).*|"
    "location|address|place|category|date"
)
_MAY_NAME = r"name|.*url|(image|img|photo|file)(name|path|no|nr|num|number|index)"
_SAMPLED_ROWS = 100

_Sample: TypeAlias = Mapping[str, Sequence[Any]]  # the first cells of each column


class ColumnError(UserError):
    """No column fits, or two do."""


class Columns(NamedTuple):
    """Heads. A row is named by the first of `file_name`, and of `id`, that it has."""

    file_name: Sequence[str]
    id: Sequence[str]
    captions: Sequence[str]
    split: Sequence[str]  # one that names the split, or a yes or no for each split
    prompts: Sequence[str]
    others: Sequence[str]  # that hold sentences, and are not read
    photos: Sequence[str]  # that name photos, where those that are read do not


class Wanted(NamedTuple):
    """What a file is read for, and the columns that the user named, by head or number from 1.

    A file that lacks such a column is read as if it were not named, so formats can be mixed.
    """

    image: str | None = None
    caption: str | None = None
    role: Literal["captions", "references", "results", "names"] = "captions"
    caption_flag: str = "--caption-column"

    @property
    def by_number(self) -> bool:
        return any(given and given.isdecimal() for given in (self.image, self.caption))

    def names_image(self, heads: Collection[str], surely: bool = False) -> bool:
        known = (*_FILES, *_IDS) if surely else _IMAGES
        return bool(_matching(heads, *known) or self._names(self.image, heads))

    def names_caption(self, heads: Collection[str]) -> bool:
        known = _matching(heads, _CAPTION, _TEXT, _TRUTH, _PREDICTION)
        return bool(known or self._names(self.caption, heads))

    def _names(self, given: str | None, heads: Collection[str]) -> bool:
        outer = given and given.partition(".")[0]
        return not self.by_number and bool(named(given, heads) or named(outer, heads))

    def fit(self, heads: Collection[str], surely: bool = False) -> bool:
        has_caption = self.role == "names" or self.names_caption(heads)
        return has_caption and self.names_image(heads, surely)

    def unknown(self, where: object, what: str, sample: _Sample) -> ColumnError:
        paths = [f"{path!r:.120}" for path in _examples(sample, sample)]
        return ColumnError(
            f"{where} has no known column for the {what}, among {some_of(paths, 12)}. Name the "
            f"columns with --image-column and {self.caption_flag}, or number them from 1 if there "
            "is no header."
        )


def choose_columns(table: Table, wanted: Wanted, where: object) -> Columns:
    heads = list(dict.fromkeys(head for record in table.records for head in record.cells))
    rows = [record.cells for record in table.records[:_SAMPLED_ROWS]]
    sample = {head: [row[head] for row in rows if head in row] for head in heads}
    by_position = table.is_grid and wanted.role != "names"
    given = named(wanted.image, heads, by_position)[:1]
    given = given or ([table.image_head] if table.image_head else [])
    if wanted.role == "names" and heads == [f"{UNNAMED}1"]:
        given = heads
    files, ids = (given, given) if given else _image_heads(sample, table.id_heads, where)
    if not files:
        raise wanted.unknown(where, "image", sample)
    rest = {head: cells for head, cells in sample.items() if head not in (files[0], ids[0])}
    captions = named(wanted.caption, heads, by_position)
    if not captions and table.caption_head:
        captions = [table.caption_head]
    elif not captions and wanted.role != "names":
        captions = caption_heads(rest, wanted, where)
        if not captions and not table.id_heads:
            captions = _only_words(rest, wanted, where, sample)
    others = [head for head in rest if head not in captions and has_words(rest[head])]
    prompts = _matching(others, _PROMPT)
    others = [head for head in others if head not in (*prompts, "error")]
    photos = [path for path, cell in _examples(sample, heads).items() if holds_photos([cell])]
    if given or any(f"{path}.".startswith(f"{files[0]}.") for path in photos):
        photos = []
    return Columns(files, ids, captions, _split_heads(rest, table), prompts, others, photos)


def named(given: str | None, heads: Collection[str], by_position: bool = False) -> list[str]:
    """The heads that a flag's value stands for: "caption" also for caption_1 and caption_2."""
    if given is None:
        return []
    if given.isdecimal() and given not in heads:
        return list(heads)[int(given) - 1 : int(given)] if by_position else []
    name = re.escape(_plain(given))
    return _matching(heads, name) or _matching(heads, name + _NUMBERED)


def caption_heads(sample: _Sample, wanted: Wanted, where: object) -> list[str]:
    """The column with a caption's head, or several if they are numbered, unless it has a rival."""
    own, other = (_PREDICTION, _TRUTH) if wanted.role == "results" else (_TRUTH, _PREDICTION)
    prose = [head for head, cells in sample.items() if has_words(cells)]
    texts = [head for head in prose if not _matching([head], _ASIDE)]
    usual = _matching(texts, _TEXT, f"(?!(?:{other})$).*(caption|sentence).*")
    fitting = (_matching(sample, _CAPTION) or usual) + _matching(prose, own)
    if not (fitting := fitting or _matching(sample, _TEXT, own)):
        return []
    first, answers = fitting[0], _matching(sample, _ANSWER)
    if first not in _matching(prose, _CAPTION, own):  # a vague head, or no sentences under it
        long = [head for head in texts if has_words(sample[head], 4) and _variety(sample[head]) > 1]
        likely = _matching(texts, _MAY_BE_CAPTION) + long
        fitting += [head for head in likely if head in answers or not _matching([head], other)]
    if not _matching([first], own):  # a prompt repeats where its answers differ
        repeats = 2 * _variety(sample[first])
        fitting += [head for head in texts + answers if _variety(sample[head]) >= repeats > 0]
        fitting += _matching(texts, _ANSWER) if wanted.role == "results" else []
    fitting = list(dict.fromkeys(fitting))
    chosen = [head for head in fitting if _unnumbered(head) == _unnumbered(first)]
    if rivals := [h for h in fitting if h not in chosen and not _repeats(sample[h], sample[first])]:
        examples = list(_examples(sample, [first, *rivals]).items())
        shown = (f"{path!r} ({example!r:.40})" for path, example in examples[:5])
        raise ColumnError(
            f"{where}: the captions could be in {' or '.join(shown)}. "
            f"Say which with {wanted.caption_flag}."
        )
    return chosen


def _examples(sample: _Sample, heads: Iterable[str]) -> dict[str, Any]:
    """A cell of each column; or of each path in it that leads to sentences or photos."""
    found: dict[str, Any] = {}
    for head in heads:
        own = [
            (path, cell)
            for path, cell in leaves(head, list(sample[head]))
            if cell and (path == head or has_words(cell) or holds_photos([cell]))
        ]
        for path, cell in own or [(head, "")]:
            found.setdefault(path, cell)
    return found


def _repeats(cells: Sequence[Any], captions: Sequence[Any]) -> bool:
    """Whether a column has the same captions again, alone or in lists."""
    pairs = zip(cells, captions, strict=False)
    return all(cell == own or (isinstance(cell, list) and own in cell) for cell, own in pairs)


def _only_words(sample: _Sample, wanted: Wanted, where: object, whole: _Sample) -> list[str]:
    """The one column of sentences; or none, in a table of nothing but names and numbers."""
    wordy = [h for h, cells in sample.items() if not (holds_names(cells) or _holds_splits(cells))]
    # With no header, any other words could be a caption's end, cut off at a comma.
    found = wordy if _is_bare(sample) else [head for head in wordy if has_words(sample[head])]
    asked = [h for h in _matching(found, _PROMPT) if _variety(sample[h]) == 1 < len(sample[h])]
    found = [head for head in found if head not in asked] or found
    other = _TRUTH if wanted.role == "results" else _PREDICTION
    if wordy and (len(found) != 1 or _matching(found, other)):
        raise wanted.unknown(where, "caption", whole)
    return found


def _image_heads(
    sample: _Sample, id_heads: Sequence[str], where: object
) -> tuple[list[str], list[str]]:
    """Those that may hold a row's file name, and its id."""
    names = {head: list(map(name_in, cells)) for head, cells in sample.items()}
    usable = [h for h, cells in names.items() if any(type(c) in (int, float) or c for c in cells)]
    usable = [head for head in usable if not any(isinstance(c, list) for c in names[head])]
    files = [head for known in _IMAGES for head in usable if _plain(head) == known]
    ids = [*(head for head in id_heads if head in sample), *filter(is_id_head, files)]
    photos = [head for head, cells in names.items() if holds_photos(cells)]
    if not files:
        is_pair = _is_bare(sample) and len(sample) == 2
        evident = photos or [head for head in sample if is_pair and holds_names(sample[head])]
        files = evident if len(evident) == 1 else []
    elif (head := files[0]) not in photos:
        rivals = [h for h in photos + _matching(usable, _MAY_NAME) if h != head]
        if len(photos) == 1 and "://" not in str(names[photos[0]]) and _plain(head) not in _FILES:
            # Unless there is one for each photo, bare ids number the captions.
            is_id = _plain(head) == "id" and _variety(names[head]) == _variety(names[photos[0]])
            files, ids = photos, [*ids, head] if is_id else ids
        elif rival := next((h for h in rivals if _could_be_confused(names[head], names[h])), None):
            raise ColumnError(
                f"{where}: the first photo could be {names[head][0]}, by {head!r}, or "
                f"{names[rival][0]}, by {rival!r}. Say which with --image-column."
            )
    return files, ids + files


def _could_be_confused(names: Sequence[Any], photos: Sequence[Any]) -> bool:
    """Whether files that are called as in one column would seem to be called as in the other."""
    ours, theirs = ([identity(str(cell)) for cell in cells] for cells in (names, photos))
    pairs = [pair for pair in zip(ours, theirs, strict=False) if pair[1] not in ("", pair[0])]
    return sum(b in ours or (a + b).isdecimal() for a, b in pairs) > len(ours) / 2


def _split_heads(sample: _Sample, table: Table) -> list[str]:
    """A column with an unknown head counts if it tells several splits apart."""
    found = _matching(sample, "split") or [
        head
        for head, cells in sample.items()
        if _holds_splits(cells)
        if _matching([head], _SPLITS, r"column\d+")
        or _variety(record.cells.get(head) for record in table.records) > 1
    ]
    ticks = [head for head in sample if head.lower() in SPLIT_OF_NAME]
    rows = zip(*(sample[head] for head in ticks), strict=False)
    is_ticked = len(ticks) > 1 and all(sum(map(is_true, row)) == 1 for row in rows)
    return found[:1] or (ticks if is_ticked else [])


def is_id_head(head: str) -> bool:
    return _plain(head) in _IDS


def name_in(cell: Any) -> Any:
    """Hugging Face keeps a photo's name in a record, and some datasets in a list of one."""
    if isinstance(cell, dict):
        inner = {_plain(head): value for head, value in cell.items()}
        return next((inner[head] for head in _IMAGES if inner.get(head) is not None), None)
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


def is_true(cell: Any) -> bool:
    return str(cell).lower() in ("true", "1", "1.0")


def holds_photos(cells: Sequence[Any]) -> bool:
    return sum(isinstance(cell, str) and is_photo(cell) for cell in cells) > len(cells) / 2


def holds_names(cells: Iterable[Any]) -> bool:
    """Photos, ids, addresses or other numbers."""
    return all(looks_like_name(str(cell)) for cell in cells)


def _holds_splits(cells: Sequence[Any]) -> bool:
    return bool(cells) and all(str(cell).lower() in SPLIT_OF_NAME for cell in cells)


def has_words(value: Any, least: int = 2, depth: int = 5) -> bool:
    """So many words in a row, or letters of a script that may have no spaces."""
    if isinstance(value, str):
        words = rf"[^\W\d_](\W? [^\W\d_]++){{{least - 1}}}|[\u0e00-\ud7ff]{{{least}}}"
        return re.search(words, value[:200]) is not None and not is_photo(value)
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and any(has_words(item, least, depth - 1) for item in inner)


def _variety(cells: Iterable[Any]) -> int:
    return len(set(map(str, cells)))


@functools.lru_cache(maxsize=4096)
def _plain(head: str) -> str:
    return re.sub(r"[\W_]", "", head.casefold())[:200]


def _matching(heads: Iterable[str], *patterns: str) -> list[str]:
    return [head for head in heads if re.fullmatch("|".join(patterns), _plain(head))]


def _unnumbered(head: str) -> str:
    return re.sub(f"{_NUMBERED}$", "", _plain(head))


def _is_bare(sample: _Sample) -> bool:
    return all(head.startswith(UNNAMED) for head in sample)
