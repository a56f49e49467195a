"""Runs photos through the annotator in batches, and decodes the next batch meanwhile."""

import itertools
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from input_pipeline.photos.pixels import decode
from input_pipeline.photos.recipe import Recipe, require_extra
from input_pipeline.readers.photo_files import Photo

if TYPE_CHECKING:
    from input_pipeline.photos.annotator import PhotoAnnotator, Scaled

_MAX_DECODERS = 8  # each holds one photo at full size


class Annotated(NamedTuple):
    name: str
    checksum: int = 0  # of its file
    arrays: Mapping[str, np.ndarray] = {}
    error: str = ""  # why it has no arrays


def load_annotator(
    recipe: Recipe, fields: Collection[str], copies: Mapping[str, str | None]
) -> "PhotoAnnotator":
    require_extra()
    from input_pipeline.photos.annotator import PhotoAnnotator

    return PhotoAnnotator(recipe, fields, copies)


def annotate(
    annotator: "PhotoAnnotator", photos: Iterable[Photo | Image.Image], batch_size: int | None
) -> Iterator[list[Annotated]]:
    """Batches of results, in the order of `photos`."""

    def scale(photo: Photo | Image.Image) -> tuple[Annotated, "Scaled | None"]:
        if isinstance(photo, Image.Image):
            photo = Photo("", lambda image=photo: image)  # type: ignore[misc]
        try:
            content = photo.read()
            checksum = zlib.crc32(content) if isinstance(content, bytes) else 0
            return Annotated(photo.name, checksum), annotator.scale(decode(content))
        except ValueError as error:
            return Annotated(photo.name, error=str(error)), None

    waiting, size = iter(photos), batch_size or annotator.batch_size
    with ThreadPoolExecutor(min(_MAX_DECODERS, os.cpu_count() or 1)) as decoders:
        coming = decoders.map(scale, itertools.islice(waiting, size))
        while batch := list(coming):
            coming = decoders.map(scale, itertools.islice(waiting, size))
            whole = [scaled for _, scaled in batch if scaled is not None]
            arrays = iter(annotator(whole) if whole else ())
            yield [
                result if result.error else result._replace(arrays=next(arrays))
                for result, _ in batch
            ]
