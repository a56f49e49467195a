"""Finds the photos that scored captions describe."""

from collections.abc import Sequence
from pathlib import Path

from caption_core.scoring.caption_files import Results
from caption_core.scoring.references import References
from input_pipeline.errors import UserError, log, some_of
from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.photo_files import find_photos
from input_pipeline.readers.records import CaptionedImage


def photo_images(folder: Path) -> list[CaptionedImage]:
    """A folder's photos, named by their paths within it, and with no captions."""
    if not (names := [path.relative_to(folder).as_posix() for path in find_photos(folder)]):
        raise UserError(f"{folder} holds no photos, such as .jpg, .png or .heic. Check --photos.")
    return [CaptionedImage(name, name, "", ()) for name in names]


def captioned_photos(
    systems: Sequence[Results], photos: Sequence[CaptionedImage], subset: bool
) -> References:
    """The photos that the results caption. The folder may hold others."""
    named = [photo for photo in photos if any(photo.id in r.captions for r in systems)]
    shared = [photo for photo in named if all(photo.id in r.captions for r in systems)]
    problems = []
    for results in systems:
        if results.unknown:
            problems.append(
                f"{results.path} names photos that --photos lacks: {some_of(results.unknown)}."
            )
        if missing := [photo.id for photo in named if photo.id not in results.captions]:
            problems.append(f"{results.path} has no caption for {some_of(missing)}.")
    if problems and not (subset and shared):
        cure = "Check that the files belong together, or pass --subset to score the rest."
        raise UserError("\n".join([*problems, cure]))
    for problem in problems:
        log.warning(f"warning: {problem}")
    return References(shared, "all-subset" if problems else "all")


def files_of(
    images: Sequence[CaptionedImage], photos: Sequence[CaptionedImage], folder: Path
) -> list[Path]:
    """Each image's photo, matched by name as `prepare` matches them."""
    names = [photo.file_name for photo in photos]
    name_at = {n: name for name, n in NameMatcher(images, "name").match(names, folder).items()}
    if missing := [image.file_name for n, image in enumerate(images) if n not in name_at]:
        raise UserError(f"{folder} lacks the photos {some_of(missing)}. Check --photos.")
    return [folder / name_at[n] for n in range(len(images))]
