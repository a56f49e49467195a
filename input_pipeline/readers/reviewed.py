"""Which photo each row of a review is about, and how it joins the rows of other tables."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.photo_files import printable
from input_pipeline.readers.records import CaptionedImage, ReadingReport

# By `whole_path`. A rejected one has no caption.
Reviewed: TypeAlias = Mapping[Path, CaptionedImage]


def whole_path(photo: Path) -> Path:
    """One spelling for each photo. A link to a photo stays a photo of its own."""
    return Path(printable(str(photo.parent.resolve() / photo.name)))


def joined(
    listed: Sequence[CaptionedImage],
    reviewed: Reviewed,
    file_of: Mapping[str, Path],
    where: object,
    match_by: str | None,
    report: ReadingReport | None = None,
) -> tuple[dict[str, CaptionedImage], set[CaptionedImage]]:
    """Each photo's entry, by the names in `file_of`; and the rows that found a photo.

    Cameras give the same names in every folder. So a review's row goes by its exact path. If its
    file is gone, or with `match_by`, it may go to a photo of that name which no other table has
    a caption for.
    """

    def match(images: Sequence[CaptionedImage], names: Iterable[str]) -> dict[str, CaptionedImage]:
        position_of = NameMatcher(images, match_by, report).match(names, where, says="name")
        return {name: images[position] for name, position in position_of.items()}

    if not reviewed:
        return (image_of := match(listed, file_of)), set(image_of.values())
    path_of = {name: whole_path(file) for name, file in file_of.items()}

    # Of two photos with one name, the other tables mean that which lies among their other photos.
    count = collections.Counter(path.name for path in path_of.values())
    lone = [name for name, path in path_of.items() if count[path.name] == 1]
    theirs = {path_of[name].parent for name in match(listed, lone)}
    image_of = match(listed, [name for name, path in path_of.items() if path.parent in theirs])
    used = set(image_of.values())
    others = [name for name, path in path_of.items() if path.parent not in theirs]
    image_of |= match([image for image in listed if image not in used], others)

    decided = {name: reviewed[path] for name, path in path_of.items() if path in reviewed}
    used = {*image_of.values(), *decided.values()}
    moved = [i for path, i in reviewed.items() if i not in used and (match_by or not path.exists())]
    bare = [name for name in path_of if name not in image_of or not image_of[name].captions]
    found = match(moved, bare)
    used |= set(found.values())
    decided = found | decided  # a photo may have been reviewed again, where it now lies
    for name, new in decided.items():
        old = image_of.get(name, new)
        captions = (*old.captions, *(text for text in new.captions if text not in old.captions))
        facts = tuple(sorted((dict(new.facts) | dict(old.facts)).items()))
        image_of[name] = dataclasses.replace(old, captions=captions, facts=facts)
    return image_of, used
