"""Finds a dataset's photos in a folder, and reads them for a report."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from caption_core.scoring.pairing import photos_of
from caption_core.scoring.references import dataset_images
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log, some_of
from input_pipeline.photos.pixels import decode, memory_for
from input_pipeline.readers.photo_files import photo_at


def match_photos(folder: Path, dataset: Dataset, images: Sequence[int]) -> list[Path | None]:
    """Each image's file, matched by name as `prepare` matches them."""
    found = photos_of(dataset_images(dataset), folder)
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
    """The photo, upright, in RGB and shrunk to `longest_side`. None if it cannot be read."""
    if path is None:
        return None
    try:
        with memory_for(path):
            photo = decode(photo_at(path).read())
    except ValueError as error:
        log.warning(f"{path} is drawn as boxes alone: {error}.")
        return None
    photo.thumbnail((longest_side, longest_side))
    return photo
