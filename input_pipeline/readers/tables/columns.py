"""Which columns of a table hold the image, its captions and its split.

The user's word settles it. Otherwise the conventions must leave one reading, or it is refused.
"""

import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers import conventions as usual
from input_pipeline.readers.image_names import identity, is_photo, looks_like_name, several_photos
from input_pipeline.readers.records import SPLIT_OF_NAME
from input_pipeline.readers.tables.cells import is_true
from input_pipeline.readers.tables.table import UNNAMED, Table

_SAMPLED_ROWS = 100
_ANY_TABLE = Table([])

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
    found: set[str | None]  # which of the columns that the user named the table has
    facts: Mapping[str, Sequence[str]]  # by the user's names for them


class Wanted(NamedTuple):
    """What a file is read for, and the columns that the user named, by head or number from 1.

    A file that lacks such a column is read as if it were not named, so formats can be mixed.
    """

    image: str | None = None
    caption: str | None = None
    role: Literal["captions", "references", "results", "names"] = "captions"
    caption_flag: str = "--caption-column"
    facts: Sequence[str] = ()

    @property
    def by_number(self) -> bool:
        return any(given and given.isdecimal() for given in (self.image, self.caption))

    def names_image(self, heads: Collection[str], surely: bool = False) -> bool:
        known = (*usual.FILE_HEADS, *usual.ID_HEADS) if surely else usual.IMAGE_HEADS
        return self._names(self.image, heads, known)

    def names_caption(self, heads: Collection[str]) -> bool:
        known = usual.CAPTION, usual.TEXT, usual.TRUTH, usual.PREDICTION
        return self._names(self.caption, heads, known)

    def fit(self, heads: Collection[str], surely: bool = False) -> bool:
        has_caption = self.role == "names" or self.names_caption(heads)
        has_fact = not surely and any(named(name, heads) for name in self.facts)
        return has_fact or (has_caption and self.names_image(heads, surely))

    def _names(self, given: str | None, heads: Collection[str], known: Sequence[str]) -> bool:
        names = [given, given.partition(".")[0]] if given and not self.by_number else []
        return bool(_matching(heads, *known)) or any(named(name, heads) for name in names)


def choose_columns(table: Table, wanted: Wanted, where: object) -> Columns:
    """Of a table whose records are flattened."""
    heads = list(dict.fromkeys(head for record in table.records for head in record.cells))
    rows = [record.cells for record in table.records[:_SAMPLED_ROWS]]
    sample = {head: [row[head] for row in rows if head in row] for head in heads}
    positions = table.positions if wanted.role != "names" else ()
    number_of = {str(n): head for n, head in enumerate(positions, 1) if str(n) not in heads}
    image, caption = (number_of.get(name or "", name) for name in (wanted.image, wanted.caption))
    inner = [head for head in heads if head.endswith(f".{caption}")]  # a key without its path
    caption = inner[0] if len(inner) == 1 and not named(caption, heads) else caption
    given = [(wanted.image, named(image, heads)), (wanted.caption, named(caption, heads))]
    absent = "".join(f"No column is {name!r}. " for name, own in given if name and not own)
    photos = [head for head in heads if holds_photos(sample[head])]

    def unknown(what: str) -> ColumnError:
        likely = sorted(heads, key=lambda head: not (head in photos or has_words(sample[head])))
        return ColumnError(
            f"{absent}{where} has no known column for the {what}, among "
            f"{some_of([f'{head!r:.120}' for head in likely], 12)}. Name the columns with "
            f"--image-column and {wanted.caption_flag}, or number them from 1 if there is no "
            "header."
        )

    own = named(image, heads) or named(table.image_head, heads)
    own = heads if wanted.role == "names" and heads == [f"{UNNAMED}1"] else own
    own = sorted(own, key=lambda head: head not in photos)[:1]
    files, ids = (own, own) if own else _image_heads(sample, photos, table.id_heads, where)
    if not files:
        raise unknown("image")
    facts = {name: named(f"{name}.name", heads) or named(name, heads) for name in wanted.facts}
    facts = {name: its for name, its in facts.items() if its}
    taken = [h for its in facts.values() for h in its if not _matching([h], usual.CAPTION)]
    rest = {h: cells for h, cells in sample.items() if h not in (files[0], ids[0], *taken)}
    captions: list[str] | None = []
    if name := next((n for n in (caption, table.caption_head) if named(n, heads)), None):
        captions = _captions_under(name, sample, wanted, f"{absent}{where}")
    elif wanted.role != "names":
        captions = _caption_heads(rest, wanted, f"{absent}{where}", table)
    if captions is None:
        raise unknown("caption")
    others = [head for head in rest if head not in (*captions, "error") and has_words(rest[head])]
    prompts = _matching(others, usual.PROMPT)
    others = [head for head in others if head not in prompts]
    photos = [] if own or files[0] in photos else photos
    found = {name for name, own in given if own} | facts.keys()
    split = _split_heads(rest, table)
    return Columns(files, ids, captions, split, prompts, others, photos, found, facts)


def named(given: str | None, heads: Collection[str]) -> list[str]:
    """The heads that a name stands for: "caption" also for caption.text, or for caption_1."""
    if given is None:
        return []
    whole = [given] if given in heads else [h for h in heads if _plain(h) == _plain(given)]
    if (found := [*whole, *_keys_inside(given, heads).values()]) or given.isdecimal():
        return found
    return _matching(heads, re.escape(_plain(given)) + usual.NUMBERED)


def _keys_inside(outer: str, heads: Iterable[str]) -> dict[str, str]:
    """Each with its whole path. pandas' second "caption", caption.1, is none."""
    pattern = re.compile(rf"(?is){re.escape(outer)}\.(?!\d+$)(.+)")
    return {key[1]: head for head in heads if (key := pattern.match(head))}


def _captions_under(name: str, sample: _Sample, wanted: Wanted, where: object) -> list[str] | None:
    """In a column of records, the conventions choose among their keys."""
    head_of = _keys_inside(name, sample)
    keys = _caption_heads({key: sample[head] for key, head in head_of.items()}, wanted, where)
    if head_of and not keys:
        return None
    plain = [head for head in named(name, sample) if head not in head_of.values()]
    return [head_of[key] for key in keys or ()] + plain


def _caption_heads(
    sample: _Sample, wanted: Wanted, where: object, table: Table = _ANY_TABLE
) -> list[str] | None:
    """The column with a caption's head, or several if they are numbered, unless it has a rival.

    Failing that, the one column of sentences. A table of only names and numbers needs none.
    """
    is_result = wanted.role == "results"
    own, other = (usual.PREDICTION, usual.TRUTH) if is_result else (usual.TRUTH, usual.PREDICTION)
    # Some rows may have plain text, or nothing, where others have a record.
    outer = {head: usual.INNER_TEXT.sub("", head) for head in sample if "." in head}
    outer = {head: above for head, above in outer.items() if above != head and above in sample}
    sample = {head: cells for head, cells in sample.items() if head not in outer.values()}
    prose = [head for head, cells in sample.items() if has_words(cells)]
    texts = [head for head in prose if not _matching([head], usual.NO_CAPTION)]
    vague = _matching(texts, usual.TEXT, f"(?!(?:{other})$).*(caption|sentence).*")
    known = (_matching(sample, usual.CAPTION) or vague) + _matching(prose, own)
    if not (known := known or _matching(sample, usual.TEXT, own) or _lone_title(sample, texts)):
        wordy = [
            h for h, cells in sample.items() if not (holds_names(cells) or _holds_splits(cells))
        ]
        if not wordy or table.id_heads:
            return []
        # With no header, any other words could be a caption's end, cut off at a comma.
        known = wordy if _is_bare(sample) else [head for head in wordy if head in prose]
        # A nested key may hold anything, such as the camera's name.
        keys = [usual.INNER_TEXT.sub("", head) for head in known if head not in table.positions]
        is_nested = any(re.search(r"\.\w", key) for key in keys)
        if len(known) != 1 or is_nested or _matching(known, other):
            return None
    first, answers = known[0], _matching(sample, usual.ANSWER)
    rivals = list(known)
    if first not in _matching(prose, usual.CAPTION, own):  # a vague head, or no sentences under it
        long = [head for head in texts if has_words(sample[head], 4) and _variety(sample[head]) > 1]
        likely = _matching(texts, usual.MAY_BE_CAPTION) + long
        rivals += [head for head in likely if head in answers or not _matching([head], other)]
    if not _matching([first], own):  # a prompt repeats where its answers differ
        rivals += [
            h for h in texts + answers if _variety(sample[h]) >= 2 * _variety(sample[first]) > 0
        ]
        rivals += _matching(texts, usual.ANSWER) if is_result else []
    chosen = [head for head in dict.fromkeys(rivals) if _unnumbered(head) == _unnumbered(first)]
    if rivals := [h for h in rivals if h not in chosen and not _repeats(sample[h], sample[first])]:
        examples = {
            head: _first(next(filter(None, sample[head]), "")) for head in (first, *rivals[:4])
        }
        shown = " or ".join(f"{head!r} ({cell!r:.40})" for head, cell in examples.items())
        raise ColumnError(
            f"{where}: the captions could be in {shown}. Say which with {wanted.caption_flag}."
        )
    return chosen + [outer[head] for head in chosen if head in outer]


def _lone_title(sample: _Sample, texts: Sequence[str]) -> list[str]:
    """A catalogue's title, beside which no column holds sentences."""
    long = [head for head in texts if has_words(sample[head], 4)]
    return long if len(long) == 1 and _plain(long[0]) == "title" else []


def _repeats(cells: Sequence[Any], captions: Sequence[Any]) -> bool:
    """Whether a column has the same captions again, alone or in lists."""
    pairs = zip(cells, captions, strict=False)
    return all(cell == own or (isinstance(cell, list) and own in cell) for cell, own in pairs)


def _image_heads(
    sample: _Sample, photos: list[str], id_heads: Sequence[str], where: object
) -> tuple[list[str], list[str]]:
    """Those that may hold a row's file name, and its id."""
    lists = [h for h, cells in sample.items() if any(isinstance(c, list | tuple) for c in cells)]
    usable = [h for h, cells in sample.items() if any(type(c) in (int, float) or c for c in cells)]
    usable = [head for head in usable if head not in lists]
    files = [head for known in usual.IMAGE_HEADS for head in usable if _plain(head) == known]
    ids = [*(head for head in id_heads if head in sample), *filter(is_id_head, files)]
    if not files:
        is_pair = _is_bare(sample) and len(sample) == 2
        evident = photos or [head for head in sample if is_pair and holds_names(sample[head])]
        files = evident if len(evident) == 1 else []
    elif (head := files[0]) not in photos:
        photos = [own for own in photos if own in usable]
        is_local = len(photos) == 1 and "://" not in str(list(map(_first_name, sample[photos[0]])))
        if is_local and _plain(head) not in usual.FILE_HEADS:
            # Unless there is one for each photo, bare ids number the captions.
            is_id = _plain(head) == "id" and _variety(sample[head]) == _variety(sample[photos[0]])
            return photos, [*ids, head, *photos] if is_id else ids + photos
        for rival in photos + _matching(usable, usual.MAY_NAME):
            if _could_be_confused(sample[head], sample[rival]):
                raise ColumnError(
                    f"{where}: the first photo could be {sample[head][0]}, by {head!r}, or "
                    f"{sample[rival][0]}, by {rival!r}. Say which with --image-column."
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
        if _matching([head], usual.SPLIT) or _variety(r.cells.get(head) for r in table.records) > 1
    ]
    ticks = [head for head in sample if head.lower() in SPLIT_OF_NAME]
    rows = zip(*(sample[head] for head in ticks), strict=False)
    is_ticked = len(ticks) > 1 and all(sum(map(is_true, row)) == 1 for row in rows)
    return found[:1] or (ticks if is_ticked else [])


def is_id_head(head: str) -> bool:
    return _plain(head) in usual.ID_HEADS


def holds_photos(cells: Sequence[Any]) -> bool:
    return sum(is_photo(_first_name(cell)) for cell in cells) > len(cells) / 2


def holds_names(cells: Iterable[Any]) -> bool:
    """Photos, ids, addresses or other numbers."""
    return all(looks_like_name(str(cell)) for cell in cells)


def has_words(cell: Any, least: int = 2, depth: int = 4) -> bool:
    """So many words in a row, or letters of a script that may have no spaces."""
    if isinstance(cell, list | tuple):
        return depth > 0 and any(has_words(item, least, depth - 1) for item in cell)
    words = rf"[^\W\d_](\W? [^\W\d_]++){{{least - 1}}}|[\u0e00-\ud7ff]{{{least}}}"
    return re.search(words, str(cell)[:200]) is not None and not is_photo(_first_name(cell))


def _first(cell: Any) -> Any:
    return cell[0] if isinstance(cell, list | tuple) and cell else cell


def _first_name(cell: Any) -> str:
    return several_photos(str(_first(cell)))[0]


def _holds_splits(cells: Sequence[Any]) -> bool:
    return bool(cells) and all(str(cell).lower() in SPLIT_OF_NAME for cell in cells)


def _variety(cells: Iterable[Any]) -> int:
    return len(set(map(str, cells)))


@functools.lru_cache(maxsize=4096)
def _plain(head: str) -> str:
    return re.sub(r"[\W_]", "", head.casefold())[:200]


def _matching(heads: Iterable[str], *patterns: str) -> list[str]:
    pattern = re.compile("|".join(patterns))
    return [head for head in heads if pattern.fullmatch(_plain(usual.INNER_TEXT.sub("", head)))]


def _unnumbered(head: str) -> str:
    return re.sub(f"{usual.NUMBERED}$", "", _plain(head))


def _is_bare(sample: _Sample) -> bool:
    return all(head.startswith(UNNAMED) for head in sample)
