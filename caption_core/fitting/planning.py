"""Before the work: which recipe suits a collection, and what the user will wait for."""

import contextlib
import time
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from caption_core.config.recipe_files import recipe_names
from caption_core.family import Family, Work
from input_pipeline import UserError
from input_pipeline.encoders.placement import fastest_dtype
from input_pipeline.encoders.pretrained import bytes_to_download
from input_pipeline.encoders.regions import squeeze
from input_pipeline.photos.batches import in_threads
from input_pipeline.photos.extractor import DETECTOR, ENCODER, SPARE, Extractor
from input_pipeline.photos.options import PhotoOptions
from input_pipeline.photos.pixels import decode
from input_pipeline.process import open_devices
from input_pipeline.readers.photo_files import Photo
from input_pipeline.readers.records import CaptionedImage
from input_pipeline.target import on_cpu

MANY_CAPTIONS = 10_000  # to train on, from which the larger recipe pays
_TRAINING_SHARE = 0.8  # of images that have no split yet

_SECONDS_A_STEP = 0.02  # which not even an accelerator goes below
_SECONDS_TO_COMPILE = 90
_SIDE = 1024
_PHOTOS_TO_TIME = 16


class Size(NamedTuple):
    """Of the training split."""

    images: float
    captions: float

    @classmethod
    def of(cls, images: Sequence[CaptionedImage]) -> "Size":
        shares = [{"train": 1, "": _TRAINING_SHARE}.get(image.split, 0) for image in images]
        if not sum(shares):
            raise UserError("No captioned photo is in the train split. Check the splits.")
        captions = sum(s * len(image.captions) for s, image in zip(shares, images, strict=True))
        return cls(sum(shares), captions)


def recipe_for(family: Family, size: Size) -> str:
    known = [*family.recipes, *recipe_names()]
    kinds = ["photos", "small"] if size.captions >= MANY_CAPTIONS else ["small", "photos"]
    if name := next((n for kind in kinds if (n := f"{family.name}_{kind}") in known), None):
        return name
    raise UserError(f"There is no recipe named {family.name}_small. Name one with --config.")


def downloads(options: PhotoOptions, begun: Extractor | None) -> str:
    """What must be fetched before a photo can be encoded."""
    if known := begun or (options.extractor_like("features")[0] if options.like else None):
        copies = options.copies(known)
        roles = {"encoder": known.encoder, "detector": known.detector}
        models = [(m.model, m.revision) for role, m in roles.items() if m and not copies.get(role)]
        models = [(name, revision) for name, revision in models if revision]
    else:
        models = [(options.encoder or ENCODER, None)]
        models += [(options.detector or DETECTOR, None)] * options.wants_detector
    sizes = {name: bytes_to_download(name, revision) for name, revision in models}
    wanted = [name + (f" ({n / 1e9:.1f} GB)" if n else "") for name, n in sizes.items() if n != 0]
    if not wanted:
        return "Nothing needs downloading."
    return f"To download once, from the Hugging Face Hub: {' and '.join(wanted)}."


def forecast(photos: Sequence[Photo], config: ConfigDict, size: Size, work: Work) -> str:
    """Roughly how long it takes to encode `photos`, and then to train under `config`."""
    speed, parts, hosts = _billions_a_second(), [], jax.process_count()
    if photos:
        # An accelerator's work overlaps the hosts' decoding, which often takes longer.
        both = work.photo / speed, _seconds_to_decode(photos, work.side) / hosts
        parts.append(f"{_duration(len(photos) * (sum(both) if on_cpu() else max(both)))} to encode")
    captions = min(size.captions / size.images, config.data.captions_per_image)
    seconds = _SECONDS_TO_COMPILE
    for stage, own in (
        (config.xe, work.caption * captions),
        (config.rl, work.sample * config.rl.samples),
    ):
        epoch = max(size.images / stage.batch_size, config.min_epoch_steps)
        steps = stage.epochs * epoch if stage.steps is None else stage.steps
        seconds += steps * max(stage.batch_size * (work.image + own) / speed, _SECONDS_A_STEP)
    parts.append(f"{_duration(seconds)} to train")
    where = "this machine" if hosts == 1 else f"{hosts} hosts"
    return f"On {where}, expect roughly {' and '.join(parts)}."


def _seconds_to_decode(photos: Sequence[Photo], side: int) -> float:
    """For each photo, with all of this host's decoders at work on a few."""

    def scale(photo: Photo) -> None:
        with contextlib.suppress(ValueError, MemoryError):  # encoding will say so
            squeeze(decode(photo.read(), enough=int(SPARE * side)), (side, side))

    sample = photos[:_PHOTOS_TO_TIME]  # neighbours, as a shard is read
    scale(sample[0])  # which imports the decoders
    start = time.perf_counter()
    list(in_threads(scale, sample))
    return (time.perf_counter() - start) / len(sample)


def _billions_a_second() -> float:
    devices, times = open_devices(), []
    square = jnp.ones((_SIDE, _SIDE), fastest_dtype(devices[0]))
    for _ in range(5):
        start = time.perf_counter()
        jax.block_until_ready(jnp.matmul(square, square, preferred_element_type=jnp.float32))
        times.append(time.perf_counter() - start)
    return 2 * _SIDE**3 / min(times) / 1e9 * len(devices)


def _duration(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    if minutes > 120:
        return f"{minutes / 60:.0f} hours"
    return "a minute" if minutes == 1 else f"{minutes} minutes"
