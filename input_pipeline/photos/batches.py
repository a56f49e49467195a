"""Runs photos through the annotator in batches, and decodes the next ones meanwhile."""

import collections
import contextlib
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image
from tqdm import tqdm

from input_pipeline.errors import log
from input_pipeline.photos.annotator import PhotoAnnotator, Scaled
from input_pipeline.photos.levels import Range, black_and_white, spread
from input_pipeline.photos.pixels import decode, may_be_deep, memory_for
from input_pipeline.readers.photo_files import Photo
from input_pipeline.readers.records import Arrays

_DECODERS = min(8, os.cpu_count() or 1)  # each holds one photo at full size
_NEVER_DEEP = re.compile(r"\.(jpe?g|jfif|webp|bmp|gif|hei[cf]|hif|avif)$", re.IGNORECASE)

Item = TypeVar("Item")
Result = TypeVar("Result")


class Annotated(NamedTuple):
    name: str
    digest: str = ""  # of its file
    arrays: Mapping[str, np.ndarray] = {}
    error: str = ""  # why it has no arrays
    notices: Sequence[str] = ()  # the choices that were made in reading it


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 2 * _DECODERS
) -> Iterator[Result]:
    """`map`, which works up to `ahead` items ahead of its reader."""
    with contextlib.ExitStack() as stack:
        threads, waiting = ThreadPoolExecutor(_DECODERS), iter(items)
        stack.callback(threads.shutdown, cancel_futures=True)
        submitted = (threads.submit(function, item) for item in waiting)
        coming = collections.deque(itertools.islice(submitted, ahead))
        while coming:
            coming.extend(itertools.islice(submitted, 1))
            yield coming.popleft().result()


def annotate(
    annotator: PhotoAnnotator,
    photos: Iterable[Photo | Image.Image],
    batch_size: int | None,
    is_stored: Callable[[str], bool] = lambda _: False,
) -> Iterator[list[Annotated]]:
    """Batches of results, in the order of `photos`. Each kind of notice is logged once.

    A photo whose digest `is_stored` is not decoded, and gets no arrays.
    """

    def scale(photo: Photo | Image.Image) -> tuple[Annotated, Scaled | None]:
        name, notices = photo.name if isinstance(photo, Photo) else "", list[str]()
        try:
            with memory_for(name):
                content = photo.read() if isinstance(photo, Photo) else photo
                digest = digest_of(content) if isinstance(content, bytes) else ""
                if is_stored(digest):
                    return Annotated(name, digest), None
                scaled = annotator.scale(content, notices.append)
        except ValueError as error:
            return Annotated(name, error=str(error)), None
        return Annotated(name, digest, notices=notices), scaled

    def begin(batch: list[tuple[Annotated, Scaled | None]]) -> Iterator[Annotated]:
        whole = [scaled for _, scaled in batch if scaled is not None]
        arrays: Iterator[Arrays] = annotator(whole) if whole else iter(())
        return (
            one if scaled is None else one._replace(arrays=next(arrays)) for one, scaled in batch
        )

    size, told = batch_size or annotator.batch_size, set[str]()
    decoded = in_threads(scale, photos, 2 * size)
    begun: Iterator[Annotated] | None = None
    while batch := list(itertools.islice(decoded, size)):
        for photo, _ in batch:
            for notice in photo.notices:
                if notice not in told:
                    told.add(notice)
                    warn(f"{photo.name or 'A photo'} has {notice}.")
        # An accelerator works on this batch while the last one is named and stored.
        last, begun = begun, begin(batch)
        if last:
            yield list(last)
    if begun:
        yield list(begun)


def warn(message: str) -> None:
    with tqdm.external_write_mode():  # above any bar
        log.warning(message)


def collection_levels(names: Collection[str], photos: Iterable[Photo]) -> dict[str, list[float]]:
    """One black and one white for each type of deep value, so that a dark photo stays dark."""
    spreads: dict[str, list[Range]] = {}

    def note(values: np.ndarray, no_data: float | None) -> Range:
        spreads.setdefault(values.dtype.name, []).append(spread(values, no_data))
        return 0, 1

    def look(photo: Photo) -> None:
        # A photo that cannot be read is named when it is encoded.
        with memory_for(photo.name), contextlib.suppress(ValueError):
            if not _NEVER_DEEP.search(photo.name) and may_be_deep(content := photo.read()):
                decode(content, levels=note)

    if not all(map(_NEVER_DEEP.search, names)):
        looked = tqdm(in_threads(look, photos), "depths", len(names), False, disable=None, delay=2)
        collections.deque(looked, maxlen=0)
    levels = {}
    for kind, found in sorted(spreads.items()):
        lows, highs = zip(*found, strict=True)
        black, white = levels[kind] = list(black_and_white(min(lows), max(highs)))
        log.info(f"In all {len(found):,} {kind} photos, {black:,g} is black and {white:,g} white.")
    return levels
