"""The one rule for which image a key in another file stands for.

A key is a file name or an id, and one of the two holds for a whole file. A name may leave out
folders, its ending, leading zeros or COCO's prefix. Where a key could mean two images, or two keys
one image, the job is refused.
"""

import collections
import re
import unicodedata
import urllib.parse
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from input_pipeline.errors import UserError, log, some_of
from input_pipeline.readers.records import CaptionedImage, ReadingReport, split_in_name

PHOTO_SUFFIX = r"\.(?:jpe?g|jfif|png|webp|bmp|gif|tiff?|hei[cf]|avif|ppm)"
MATCH_BY = ("name", "id", "stem")
_ENDING = re.compile(rf"{PHOTO_SUFFIX}$", re.IGNORECASE)
_NUMBER = re.compile(r"(?:COCO_[a-z]+\d{4}_)?([0-9]+)")
_CAPTION_NUMBER = re.compile(rf"({PHOTO_SUFFIX})(?:#[a-z]+)?#\d+$", re.IGNORECASE)
_PLAIN_NUMBER = re.compile("0|[1-9][0-9]*")
_DESCRIPTIONS = {"name": "file name", "id": "id", "stem": "stem"}

# For each key, the positions of the images that it fits best, and how well.
_Reading: TypeAlias = dict[str, tuple[list[int], tuple[int, ...]]]


class _Name(NamedTuple):
    text: str
    path: tuple[str, ...]  # the folders, and then the stem's identity
    stem: str
    ending: str

    @classmethod
    def of(cls, text: str) -> "_Name":
        # A "/" cannot stand in an HDF5 key, so there it is escaped as in a URL.
        whole = unicodedata.normalize("NFC", urllib.parse.unquote(text)).replace("\\", "/")
        *folders, last = whole.split("/")
        bare = _ENDING.sub("", last)
        number = _NUMBER.fullmatch(bare)
        same = number[1].lstrip("0").zfill(20) if number else bare
        path = (*(folder for folder in folders if folder not in ("", ".")), same)
        return cls(text, path, bare, last[len(bare) :].lower())

    @property
    def is_file(self) -> bool:
        return bool(self.ending) or len(self.path) > 1


def stem(name: str) -> str:
    return _Name.of(name).stem


def identity(name: str) -> str:
    """What is the same in all spellings of an image's name. Numbers sort in their order."""
    return _Name.of(name).path[-1]


def without_number(name: str) -> str:
    """Flickr's files number an image's captions: name.jpg#0."""
    return _CAPTION_NUMBER.sub(r"\1", name) if "#" in name else name


def is_photo(name: str) -> bool:
    return _ENDING.search(name) is not None and not name.startswith(".")


def looks_like_name(text: str) -> bool:
    """A photo's file name, or an address, or one word with a digit in it: what no caption is."""
    return is_photo(text) or (len(text.split()) == 1 and re.search("[0-9]|://", text) is not None)


class _Index:
    """The images' file names, or their ids, by every tail of their paths."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(map(_Name.of, names))
        self._whole: dict[tuple[str, ...], list[int]] = {}
        self._tails: dict[tuple[str, ...], list[int]] = {}
        for position, name in enumerate(self.names):
            self._whole.setdefault(name.path, []).append(position)
            for start in range(len(name.path)):
                self._tails.setdefault(name.path[start:], []).append(position)

    def agreeing(self, key: _Name) -> list[int]:
        """Those that differ from `key` only in what one of the two leaves out."""
        found = list(self._tails.get(key.path, ()))
        for start in range(1, len(key.path)):
            found += self._whole.get(key.path[start:], ())
        return [n for n in found if len({key.ending, self.names[n].ending} - {""}) < 2]

    def alike(self, key: _Name) -> list[int]:
        """The one that shares the longest tail with `key`, whatever its other folders or ending."""
        tails = (self._tails.get(key.path[start:]) for start in range(len(key.path)))
        found = next(filter(None, tails), [])
        return found if len(found) == 1 else []

    def reading(self, found: Iterable[tuple[_Name, list[int]]]) -> _Reading:
        reading = {}
        for key, positions in found:
            if positions:
                fits = [_closeness(key, self.names[n]) for n in positions]
                best = max(fits)
                closest = [n for n, fit in zip(positions, fits, strict=True) if fit == best]
                reading[key.text] = closest, best
        return reading


def _closeness(key: _Name, name: _Name) -> tuple[int, ...]:
    """The stem as spelled counts most, then the folders shared, then all that neither omits."""
    shared = min(len(key.path), len(name.path))
    same = key.path == name.path, key.ending == name.ending, key.text == name.text
    return key.stem == name.stem, shared, *same


def _may_have_moved(key: _Name, name: _Name) -> bool:
    """Photos get copied and converted, but train/1.jpg is not test/1.jpg, nor a/1.jpg b/1.jpg."""
    if min(len(key.path), len(name.path)) == 1:
        return True
    splits = {split_in_name(" ".join(one.path[:-1])) for one in (key, name)} - {""}
    return len(splits) < 2 and (key.path[-2] == name.path[-2] or not key.stem.isdecimal())


class Matcher:
    """Matches other files' keys to `images`.

    Args:
      images: Those of the captions.
      by: One of `MATCH_BY`, if the user has said what the keys are.
      report: Gets a note on how each file was matched.
    """

    def __init__(
        self,
        images: Sequence[CaptionedImage],
        by: str | None = None,
        report: ReadingReport | None = None,
    ) -> None:
        self.images, self._by, self._report = images, by, report or ReadingReport()
        self._names = _Index(image.file_name for image in images)
        self._ids = _Index(str(image.id) for image in images)

    def match(self, keys: Iterable[str], where: object, says: str | None = None) -> dict[str, int]:
        """The position in `images` of each key that names one.

        `says` is "name" or "id" where the file itself says what its keys are.
        """
        parsed = [_Name.of(key) for key in dict.fromkeys(keys)]
        kind, reading = self._choose(parsed, where, says)
        position_of = self._one_to_one(reading, where)
        if position_of:
            key, position = next(iter(position_of.items()))
            self._report.note(
                f"{where}: {len(position_of):,} images matched by {_DESCRIPTIONS[kind]}, "
                f"such as {key} to {_both_names(self.images[position])}"
            )
        return position_of

    def _choose(self, keys: list[_Name], where: object, says: str | None) -> tuple[str, _Reading]:
        names = self._names
        if self._by == "stem":
            return "stem", names.reading((key, names.alike(key)) for key in keys)
        by_name = names.reading((key, names.agreeing(key)) for key in keys)
        by_name = by_name or self._moved(keys, where)
        if self._by == "name":
            return "name", by_name
        by_id = self._ids.reading((key, self._as_id(key)) for key in keys)
        if self._by == "id" and by_id:
            return "id", by_id
        if says == "id" and len(by_id) == len(keys):
            if doubt := self._disagreement(by_name, by_id):
                log.warning(
                    f"warning: {where}: {doubt}. The column's name says id, so it is read as one; "
                    "if that is wrong, run score with --match-by name."
                )
            return "id", by_id
        if by_name and (says == "name" or self._are_names(keys, by_name, by_id)):
            return "name", by_name
        # Where one reading fits the whole file, a few numbers fit the other by chance.
        fewer, more = sorted([len(by_name), len(by_id)])
        is_clear = 2 * fewer < min(len(keys), len(self.images)) <= more
        if not is_clear and (doubt := self._disagreement(by_name, by_id)):
            raise UserError(f"{where}: {doubt}. Say which with --match-by name or --match-by id.")
        return ("id", by_id) if len(by_id) > len(by_name) else ("name", by_name)

    def _moved(self, keys: list[_Name], where: object) -> _Reading:
        """For a file in which no key agrees with any name."""
        names = self._names
        reading = names.reading(
            (key, [n for n in names.alike(key) if _may_have_moved(key, names.names[n])])
            for key in keys
        )
        if reading:
            key, ((position,), _) = next(iter(reading.items()))
            log.warning(
                f"warning: {where} has other folders or endings than the captions. Check that its "
                f"{key} is their {self.images[position].file_name}."
            )
        return reading

    def _as_id(self, key: _Name) -> list[int]:
        """A photo's name is never a numeric id, unless COCO's prefix says so."""
        found = self._ids.agreeing(key)
        if key.stem.startswith("COCO_"):
            return [n for n in found if not self._has_another_number(n, key)]
        return [n for n in found if not (key.is_file and self._ids.names[n].text.isdecimal())]

    def _has_another_number(self, position: int, key: _Name) -> bool:
        own = self._names.names[position].path[-1]
        return own.isdecimal() and own != key.path[-1]

    def _are_names(self, keys: list[_Name], by_name: _Reading, by_id: _Reading) -> bool:
        """One key that is spelled as no id would be shows that they all are."""
        matched = [key for key in keys if key.text in by_name]
        if any(key.is_file and key.text not in by_id for key in matched):
            return True
        stems = {name.stem for name in self._names.names}
        return (
            len(by_name) > len(by_id)
            and all(isinstance(image.id, int) for image in self.images)
            and any(key.stem in stems and not _PLAIN_NUMBER.fullmatch(key.text) for key in matched)
        )

    def _disagreement(self, by_name: _Reading, by_id: _Reading) -> str:
        """Empty if one reading holds all of the other."""
        named, numbered = (
            {(key, n) for key, (positions, _) in reading.items() for n in positions}
            for reading in (by_name, by_id)
        )
        if named <= numbered or numbered <= named:
            return ""
        only_named, only_numbered = dict(sorted(named - numbered)), dict(sorted(numbered - named))
        both = next((key for key in only_named if key in only_numbered), None)
        name, id_ = both or next(iter(only_named)), both or next(iter(only_numbered))
        return (
            f"{name} could be the photo {self.images[only_named[name]].file_name}, "
            f"{'or' if both else f'or {id_}'} the id of {self.images[only_numbered[id_]].file_name}"
        )

    def _one_to_one(self, reading: _Reading, where: object) -> dict[str, int]:
        claims = collections.defaultdict(list)
        for key, (positions, closeness) in reading.items():
            for position in positions:
                claims[position].append((closeness, key))
        position_of: dict[str, int] = {}
        for position, rivals in claims.items():
            (best, key), *others = sorted(rivals, reverse=True)
            if len(reading[key][0]) > 1:
                first, second = (_both_names(self.images[n]) for n in reading[key][0][:2])
                raise UserError(
                    f"{where}: {key} could be {first} or {second}. Name images there as the "
                    "captions do, with their folders and endings."
                )
            if others and others[0][0] == best:
                raise UserError(
                    f"{where}: {others[0][1]} and {key} could each be the captions' "
                    f"{self.images[position].file_name}. Keep one, or name it in full there."
                )
            position_of[key] = position
        return position_of

    def nothing_matches(self, keys: Collection[str], where: object) -> UserError:
        return UserError(
            f"No image of {where} is in the captions. It has: {some_of(list(keys), 3) or 'none'}. "
            f"The captions have: {some_of([_both_names(image) for image in self.images[:3]])}. "
            "Check that the files belong together, and name images by id, file name or stem. "
            "To disregard folders and endings, pass --match-by stem."
        )


def _both_names(image: CaptionedImage) -> str:
    name = image.file_name
    return name if str(image.id) == name else f"{name} (id {image.id})"
