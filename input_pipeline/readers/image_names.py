"""Which image a name in another file stands for."""

import re
import unicodedata
import urllib.parse
from collections.abc import Callable, Collection, Iterable, Sequence

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.records import CaptionedImage

PHOTO_SUFFIX = r"\.(?:jpe?g|jfif|png|webp|bmp|gif|tiff?|hei[cf]|avif|ppm)"
MATCH_BY = ("name", "id")
_ENDING = re.compile(rf"{PHOTO_SUFFIX}$", re.IGNORECASE)
_NUMBER = re.compile(r"(?:COCO_[a-z]+\d{4}_)?([0-9]+)")


def _whole_path(name: str) -> str:
    """A "/" cannot stand in an HDF5 key, so there it is escaped as in a URL."""
    path = urllib.parse.unquote(name).replace("\\", "/").removeprefix("./")
    return unicodedata.normalize("NFC", path)


def _path(name: str) -> str:
    return _ENDING.sub("", _whole_path(name))


def stem(name: str) -> str:
    return _path(name).rpartition("/")[2]


def identity(name: str) -> str:
    """What is the same in all spellings of an image's name. Numbers sort in their order."""
    bare = stem(name)
    number = _NUMBER.fullmatch(bare)
    return number[1].lstrip("0").zfill(20) if number else bare


_SPELLINGS: dict[str, tuple[Callable[[str], str], ...]] = {
    "name": (str, _whole_path, _path, stem, identity),
    "id": (str, identity),
}


class Matcher:
    """Matches a file's keys to `images`, by the one rule that matches most of them."""

    def __init__(self, images: Sequence[CaptionedImage], by: str | None = None) -> None:
        self.images = images
        names = {"name": [i.file_name for i in images], "id": [str(i.id) for i in images]}
        self._rules = [
            (kind, spell, _positions(map(spell, names[kind])))
            for kind in ([by] if by else MATCH_BY)
            for spell in _SPELLINGS[kind]
        ]

    def match(self, keys: Iterable[str], where: object) -> dict[str, int]:
        """The position in `images` of each key that names one."""
        distinct = list(dict.fromkeys(keys))
        spellings = {spell for _, spell, _ in self._rules}
        key_at = {spell: _positions(map(spell, distinct)) for spell in spellings}
        best: dict[str, dict[str, int]] = {}
        for kind, spell, image_at in self._rules:
            found = {distinct[n]: image_at[s] for s, n in key_at[spell].items() if s in image_at}
            best[kind] = max(best.get(kind, {}), found, key=len)
        first, *others = sorted(best.values(), key=len, reverse=True)
        if others and len(others[0]) == len(first):
            self._check_agreement(best["name"], best["id"], where)
        return first

    def _check_agreement(
        self, by_name: dict[str, int], by_id: dict[str, int], where: object
    ) -> None:
        for key, position in by_name.items():
            if by_id.get(key, position) != position:
                raise UserError(
                    f"{where}: {key} could be the photo {self.images[position].file_name}, or "
                    f"the id of {self.images[by_id[key]].file_name}. "
                    "Say which with --match-by name or --match-by id."
                )

    def nothing_matches(self, keys: Collection[str], where: object) -> UserError:
        ours = [
            str(image.id) if str(image.id) == image.file_name else f"{image.file_name} ({image.id})"
            for image in self.images[:3]
        ]
        return UserError(
            f"No image of {where} is in the captions. It has: {some_of(list(keys), 3) or 'none'}. "
            f"The captions have: {some_of(ours)}. "
            "Check that the files belong together, and name images by id, file name or stem."
        )


def _positions(names: Iterable[str]) -> dict[str, int]:
    """A name that two images share stands for neither."""
    found: dict[str, int] = {}
    for position, name in enumerate(names):
        found[name] = -1 if name in found else position
    return {name: position for name, position in found.items() if position >= 0}


def is_photo(name: str) -> bool:
    return _ENDING.search(name) is not None and not name.startswith(".")
