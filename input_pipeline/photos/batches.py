"""Runs photos through the annotator in batches, and decodes the next batch meanwhile."""

import itertools
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from input_pipeline.encoders.pretrained import require_extra
from input_pipeline.errors import log
from input_pipeline.photos.extractor import Extractor
from input_pipeline.photos.pixels import decode
from input_pipeline.readers.photo_files import Photo

if TYPE_CHECKING:
    from input_pipeline.photos.annotator import PhotoAnnotator, Scaled

_MAX_DECODERS = 8  # each holds one photo at full size


class Annotated(NamedTuple):
    name: str
    checksum: int = 0  # of its file
    arrays: Mapping[str, np.ndarray] = {}
    error: str = ""  # why it has no arrays
    notices: Sequence[str] = ()  # the choices that were made in reading it


def load_annotator(
    recipe: Extractor, fields: Collection[str], copies: Mapping[str, str | None]
) -> "PhotoAnnotator":
    require_extra()
    from input_pipeline.photos.annotator import PhotoAnnotator

    return PhotoAnnotator(recipe, fields, copies)


def annotate(
    annotator: "PhotoAnnotator", photos: Iterable[Photo | Image.Image], batch_size: int | None
) -> Iterator[list[Annotated]]:
    """Batches of results, in the order of `photos`. Each kind of notice is logged once."""

    def scale(photo: Photo | Image.Image) -> tuple[Annotated, "Scaled | None"]:
        if isinstance(photo, Image.Image):
            photo = Photo("", lambda image=photo: image)  # type: ignore[misc]
        try:
            content = photo.read()
            checksum = zlib.crc32(content) if isinstance(content, bytes) else 0
            notices: list[str] = []
            pixels = decode(content, notices.append, annotator.recipe.version == 1)
            return Annotated(photo.name, checksum, notices=notices), annotator.scale(pixels)
        except ValueError as error:
            return Annotated(photo.name, error=str(error)), None

    told: set[str] = set()
    waiting, size = iter(photos), batch_size or annotator.batch_size
    with ThreadPoolExecutor(min(_MAX_DECODERS, os.cpu_count() or 1)) as decoders:
        coming = decoders.map(scale, itertools.islice(waiting, size))
        while batch := list(coming):
            coming = decoders.map(scale, itertools.islice(waiting, size))
            _tell([result for result, _ in batch], told)
            whole = [scaled for _, scaled in batch if scaled is not None]
            arrays = iter(annotator(whole) if whole else ())
            yield [
                result if result.error else result._replace(arrays=next(arrays))
                for result, _ in batch
            ]


def _tell(photos: Iterable[Annotated], told: set[str]) -> None:
    for photo in photos:
        for notice in photo.notices:
            if notice not in told:
                told.add(notice)
                with tqdm.external_write_mode():
                    log.warning(f"{photo.name or 'A photo'} has {notice}.")
