"""Which images are scored, and what is wrong when results cover other ones."""

import collections
from collections.abc import Sequence
from pathlib import Path

from caption_core.scoring.caption_files import Results
from caption_core.scoring.references import References
from input_pipeline.errors import UserError, log, some_of
from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.photo_files import find_photos
from input_pipeline.readers.records import CaptionedImage

Images = Sequence[CaptionedImage]


def references_for(
    systems: Sequence[Results], images: Images, split: str | None, subset: bool
) -> References:
    """Those of `split`, or else of the split that most of the first system's images are in."""
    splits = collections.Counter(i.split for i in images if i.id in systems[0].captions)
    # Where the file has no splits, a given one only names it.
    own_split = split if split and any(splits) else splits.most_common(1)[0][0]
    name, images = split or own_split or "all", [i for i in images if i.split == own_split]
    if not (due := [image for image in images if image.captions]):
        raise UserError(
            f"The references have no captions in split {name}. Check --references and --split."
        )
    where = f"split {own_split}" if own_split else "the references"
    shared = _shared(systems, due, mismatches(systems, due, images, where), subset)
    if bare := [i.id for i in images if i.id in systems[0].captions and not i.captions]:
        log.warning(f"warning: images with no references are not scored: {some_of(bare)}.")
    return References(shared, name if len(shared) == len(due) else f"{name}-subset")


def captioned_photos(systems: Sequence[Results], photos: Images, subset: bool) -> References:
    """The photos that the results caption. The folder may hold others."""
    due = [photo for photo in photos if any(photo.id in r.captions for r in systems)]
    problems = mismatches(systems, due, photos, "--photos")
    return References(_shared(systems, due, problems, subset), "all-subset" if problems else "all")


def mismatches(systems: Sequence[Results], due: Images, allowed: Images, where: str) -> str:
    """Names the missing and the extra images; "" if there are none."""
    lines, allowed_ids = [], {image.id for image in allowed}
    for path, captions, unknown in systems:
        if missing := [image.id for image in due if image.id not in captions]:
            lines.append(
                f"{path} is missing {len(missing):,} of the {len(due):,} images of {where}: "
                f"{some_of(missing)}."
            )
        if extra := [*unknown, *(image for image in captions if image not in allowed_ids)]:
            lines.append(
                f"{path} has {len(extra):,} extra image ids, which are not in {where}: "
                f"{some_of(extra)}."
            )
    return "\n".join(lines)


def _shared(systems: Sequence[Results], due: Images, problems: str, subset: bool) -> Images:
    if problems and not subset:
        raise UserError(
            f"{problems}\nCheck that the files belong together, or pass --subset to score only the "
            "images that all of them have."
        )
    if not (shared := [image for image in due if all(image.id in r.captions for r in systems)]):
        raise UserError(f"{problems}\nNo image is left to score. Check the files and --split.")
    if problems:
        log.warning(f"warning: {problems}\nOnly the {len(shared):,} shared images are scored.")
    return shared


def photo_images(folder: Path) -> list[CaptionedImage]:
    """A folder's photos, named by their paths within it, and with no captions."""
    if not (names := [path.relative_to(folder).as_posix() for path in find_photos(folder)]):
        raise UserError(f"{folder} holds no photos, such as .jpg, .png or .heic. Check --photos.")
    return [CaptionedImage(name, name, "", ()) for name in names]


def photos_of(images: Images, folder: Path) -> dict[int, Path]:
    """By an image's place, its photo in the folder, matched by name as `prepare` matches them."""
    names = [path.relative_to(folder).as_posix() for path in find_photos(folder)]
    matched = NameMatcher(images, "name").match(names, folder)
    return {place: folder / name for name, place in matched.items()}
