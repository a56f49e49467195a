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

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.records import CaptionedImage, ReadingReport

PHOTO_SUFFIX = r"\.(?:jpe?g|jfif|png|webp|bmp|gif|tiff?|hei[cf]|hif|avif|ppm)"
# After it may come an address's query, or the number that Flickr's files give a caption.
_ENDING = re.compile(rf"({PHOTO_SUFFIX})(?:\?\S*|(?:#[a-z]+)?#\d+)?$", re.IGNORECASE)
_NUMBER = re.compile(r"(?:COCO_[a-z]+\d{4}_)?([0-9]+)")
_CAPTION_NUMBER = re.compile(rf"({PHOTO_SUFFIX})(?:#[a-z]+)?#\d+$", re.IGNORECASE)
# What Label Studio puts before the name that a photo had when it was imported.
_LABEL_STUDIO = re.compile(r"(?:\bupload/(?:\d+/)?[0-9a-f]{8}-|/local-files/\?d=)(.+)")
_BETWEEN_PHOTOS = re.compile(r"\s*[,;|\n]\s*")
_BEFORE_ADDRESS = re.compile(r"[,;|\s]+(?=\w+://)")
_ATTACHED = re.compile(
    rf"(?i)({PHOTO_SUFFIX}) \(\w+://\S*?\)(?=,|$)"
)  # Airtable's "a.jpg (address)"
_DESCRIPTIONS = {"name": "file name", "id": "id", "stem": "stem"}

_Reading: TypeAlias = dict["_Name", list[int]]  # the positions of the images that a key fits best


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
        bare, ending, *_ = *_ENDING.split(last), ""
        number = _NUMBER.fullmatch(bare)
        same = number[1].lstrip("0").zfill(20) if number else bare
        path = (*(folder for folder in folders if folder not in ("", ".")), same)
        return cls(text, path, bare, ending.lower())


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


def several_photos(text: str) -> list[str]:
    """The names or addresses in a cell such as "a.jpg, b.jpg"; or else the cell alone."""
    if re.match(r"\w+://", text):
        return _BEFORE_ADDRESS.split(text.rstrip(",;|"))
    text = _ATTACHED.sub(r"\1", text)
    parts = list(filter(None, _BETWEEN_PHOTOS.split(text)))
    return parts if parts and all(map(is_photo, parts)) else [text]


def looks_like_name(text: str) -> bool:
    """A photo's file name, or an address, or one word with a digit in it: what no caption is."""
    return is_photo(text) or (len(text.split()) == 1 and re.search("[0-9]|://", text) is not None)


class _Index:
    """The images' file names, or their ids."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(map(_Name.of, names))
        self._whole: dict[tuple[str, ...], set[int]] = collections.defaultdict(set)
        self._tails: dict[tuple[str, ...], set[int]] = collections.defaultdict(set)
        self._uploads: dict[str, set[int]] = collections.defaultdict(set)
        for position, name in enumerate(self.names):
            self._add(name.path, position)
            if imported := _LABEL_STUDIO.search(name.text):
                self._add((own := _Name.of(imported[1])).path, position)
                if imported[0].startswith("upload"):
                    self._uploads[own.stem].add(position)

    def _add(self, path: tuple[str, ...], position: int) -> None:
        self._whole[path].add(position)
        for start in range(len(path)):
            self._tails[path[start:]].add(position)

    def agreeing(self, key: _Name) -> list[int]:
        """Those that differ from `key` only in what one of the two leaves out."""
        shorter = (self._whole.get(key.path[start:], ()) for start in range(1, len(key.path)))
        found = sorted(set(self._tails.get(key.path, ())).union(*shorter))
        if self._uploads and not found:
            stems = (_as_uploaded(unicodedata.normalize(form, key.stem)) for form in ("NFC", "NFD"))
            found = sorted(next(filter(None, map(self._uploads.get, stems)), ()))
        found = [n for n in found if _endings_agree(key, self.names[n])]
        best = max((_closeness(key, self.names[n]) for n in found), default=None)
        return [n for n in found if _closeness(key, self.names[n]) == best]

    def alike(self, key: _Name) -> list[int]:
        """Those that share the longest tail with `key`, whatever their other folders or ending."""
        tails = (self._tails.get(key.path[start:]) for start in range(len(key.path)))
        return sorted(next(filter(None, tails), ()))

    def downloaded_as(self, key: _Name) -> list[int]:
        """Addresses, whose folders are their server's and need not be the user's."""
        addresses = (n for n in self.alike(key) if "://" in self.names[n].text)
        return [n for n in addresses if _endings_agree(key, self.names[n])]


def _endings_agree(key: _Name, name: _Name) -> bool:
    return len({key.ending, name.ending} - {""}) < 2


def _as_uploaded(stem: str) -> str:
    """Label Studio stores "a (1)" as "a_1"."""
    return unicodedata.normalize("NFC", re.sub(r"[^\w.-]", "", stem.replace(" ", "_")))


def _closeness(key: _Name, name: _Name) -> tuple[int, ...]:
    """The stem as spelled counts most, then the folders shared, then all that neither omits."""
    shared = min(len(key.path), len(name.path))
    same = key.path == name.path, key.ending == name.ending, key.text == name.text
    return key.stem == name.stem, shared, *same


class NameMatcher:
    """Matches other files' keys to `images`, as "name", "id" or "stem" if `by` says which."""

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
        position_of = self._one_to_one(reading, self._ids if kind == "id" else self._names, where)
        if position_of:
            key, position = next(iter(position_of.items()))
            self._report.note(
                f"{where}: {len(position_of):,} images matched by {_DESCRIPTIONS[kind]}, "
                f"such as {key} to {_both_names(self.images[position])}"
            )
        return position_of

    def _choose(self, keys: list[_Name], where: object, says: str | None) -> tuple[str, _Reading]:
        as_name = self._names.alike if self._by == "stem" else self._names.agreeing
        by_name = {key: found for key in keys if (found := as_name(key))}
        by_name = by_name or {k: found for k in keys if (found := self._names.downloaded_as(k))}
        if self._by in ("name", "stem"):
            return self._by, by_name
        by_id = {key: found for key in keys if (found := self._as_id(key))}
        if by_id and (
            self._by == "id" or (says == "id" and len(by_name) < len(by_id) == len(keys))
        ):
            return "id", by_id
        # One key that is spelled as no id would be shows that they all are names.
        if any(says == "name" or not (key in by_id or _is_number(key.text)) for key in by_name):
            return "name", by_name
        # Where one reading fits the whole file, a few numbers fit the other by chance.
        fewer, more = sorted([len(by_name), len(by_id)])
        if not 2 * fewer < min(len(keys), len(self.images)) <= more:
            self._check_agreement(by_name, by_id, where)
        return ("id", by_id) if len(by_id) > len(by_name) else ("name", by_name)

    def _as_id(self, key: _Name) -> list[int]:
        """A numeric id is spelled exactly, or after COCO's prefix if the photo has no other."""
        found = self._ids.agreeing(key)
        if key.stem.startswith("COCO_"):
            own = {n: self._names.names[n].path[-1] for n in found}
            return [n for n in found if own[n] == key.path[-1] or not own[n].isdecimal()]
        ids = {n: self._ids.names[n].text for n in found}
        return [n for n in found if ids[n] == key.text or not ids[n].isdecimal()]

    def _check_agreement(self, by_name: _Reading, by_id: _Reading, where: object) -> None:
        """One reading must hold all of the other."""
        named, numbered = (
            {(key.text, n) for key, positions in reading.items() for n in positions}
            for reading in (by_name, by_id)
        )
        photos, ids = dict(sorted(named - numbered)), dict(sorted(numbered - named))
        if photos and ids:
            name = next((key for key in photos if key in ids), min(photos))
            id_ = name if name in ids else min(ids)
            raise UserError(
                f"{where}: {name} could be the photo {self.images[photos[name]].file_name}, or "
                f"{id_} the id of {self.images[ids[id_]].file_name}. "
                "Say which with --match-by name or --match-by id."
            )

    def _one_to_one(self, reading: _Reading, index: _Index, where: object) -> dict[str, int]:
        claims = collections.defaultdict(list)
        for key, positions in reading.items():
            for position in positions:
                claims[position].append((_closeness(key, index.names[position]), key))
        position_of: dict[str, int] = {}
        for position, rivals in claims.items():
            (best, key), *others = sorted(rivals, reverse=True)
            if len(reading[key]) > 1:
                first, second = (_both_names(self.images[n]) for n in reading[key][:2])
                raise UserError(
                    f"{where}: {key.text} could be {first} or {second}. Name images there as the "
                    "captions do, with their folders and endings."
                )
            if others and others[0][0] == best:
                raise UserError(
                    f"{where}: {others[0][1].text} and {key.text} could each be the captions' "
                    f"{self.images[position].file_name}. Keep one, or name it in full there."
                )
            position_of[key.text] = position
        return position_of

    def nothing_matches(self, keys: Collection[str], where: object) -> UserError:
        if not keys:
            return UserError(
                f"{where} holds no images. Check the path, and that its disk is there."
            )
        offers = [note for note in self._report.notes if "--image-column" in note]
        return UserError(
            f"No image of {where} is in the captions. It has: {some_of(list(keys), 3)}. "
            f"The captions have: {some_of([_both_names(image) for image in self.images[:3]])}. "
            "Check that the files belong together, and name images by id, file name or stem. "
            + next(iter(offers), "If the photos were moved or converted, pass --match-by stem.")
        )


def _is_number(text: str) -> bool:
    return re.fullmatch("0|[1-9][0-9]*", text) is not None


def _both_names(image: CaptionedImage) -> str:
    name = image.file_name
    return name if str(image.id) == name else f"{name} (id {image.id})"
