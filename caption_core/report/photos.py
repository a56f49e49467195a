"""Finds a dataset's photos in a folder, and reads them for a report."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageOps

from input_pipeline import Dataset, UserError
from input_pipeline.errors import log, some_of
from input_pipeline.matching import Matcher, is_photo
from input_pipeline.records import CaptionedImage


def find_photos(folder: Path, dataset: Dataset, images: Sequence[int]) -> list[Path | None]:
    """Each image's file, matched by name as `prepare` matches them."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give --photos the folder of photos.")
    entries = [
        CaptionedImage(*names, "", ())
        for names in zip(dataset.ids, dataset.file_names, strict=True)
    ]
    files = (p.relative_to(folder).as_posix() for p in folder.rglob("*") if is_photo(p.name))
    found = {n: folder / name for name, n in Matcher(entries, "name").match(files, folder).items()}
    missing = [dataset.file_names[index] for index in images if index not in found]
    if len(missing) == len(images):
        raise UserError(
            f"{folder} holds none of the photos ({some_of(missing, 3)}). Give --photos their "
            "folder, or leave it out to draw boxes alone."
        )
    if missing:
        log.warning(f"Not in {folder}, and drawn as boxes alone: {some_of(missing)}.")
    return [found.get(index) for index in images]


def open_photo(path: Path | None, longest_side: int) -> Image.Image | None:
    """Upright, in RGB and no larger than asked; None where there is none to show."""
    if path is None:
        return None
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    photo.thumbnail((longest_side, longest_side))
    return photo
