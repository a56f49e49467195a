"""Turn photos into a feature file: regions with boxes, labels and features, and scenes."""

import argparse
import contextlib
import re
import signal
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from input_pipeline.building.same_schema import read_schema
from input_pipeline.errors import UserError, command_line, log, some_of
from input_pipeline.flags import path, positive
from input_pipeline.photos import recipe as recipes
from input_pipeline.photos.batches import annotate, load_annotator
from input_pipeline.photos.journal import Journal
from input_pipeline.photos.recipe import Pretrained, Recipe
from input_pipeline.readers import tfds_captions
from input_pipeline.readers.feature_file import write_feature_file
from input_pipeline.readers.photo_files import Photo, feature_keys, photos_in

_DETECTOR_SIZES = range(128, 1345)
_SECONDS_BETWEEN_LINES = 30


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    with command_line():
        print(_extract(args))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m input_pipeline.extract",
        usage="%(prog)s --photos DIR --out features.h5 [options]",
        description=f"{__doc__} After a stop, the same command resumes.",
    )
    add = parser.add_argument
    add("--photos", required=True, metavar="DIR", help="with its subfolders; or tfds:coco_captions")
    add("--out", required=True, type=path, metavar="FILE", help="a new HDF5 file")
    add("--like", type=path, metavar="RUN", help="use the recipe of this run or dataset")
    add("--scenes-only", action="store_true", help="for features that lack only SFA's scenes")
    add("--shard", type=_shard, default=(1, 1), metavar="K/N", help="part K of N, counted from 1")
    add("--detector", metavar="MODEL", help=f"a name or folder ({recipes.DETECTOR})")
    add("--encoder", metavar="MODEL", help=f"a SigLIP's name or folder ({recipes.ENCODER})")
    add(
        "--detector-size",
        type=_detector_size,
        metavar="PIXELS",
        help=f"{recipes.FAST_SIZE}, the default, is fast; 800 finds smaller objects",
    )
    add("--batch-size", type=positive, metavar="N", help="photos at once (4; 32 on a GPU)")
    return parser


def _shard(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise argparse.ArgumentTypeError("give K/N with K from 1 to N, such as 1/4")
    return int(numbers[1]), int(numbers[2])


def _detector_size(text: str) -> int:
    if not text.isdecimal() or int(text) not in _DETECTOR_SIZES:
        raise argparse.ArgumentTypeError(f"give {_DETECTOR_SIZES[0]} to {_DETECTOR_SIZES[-1]}")
    return int(text)


def _extract(args: argparse.Namespace) -> str:
    _check_out_is_free(args.out)
    key_of, photos = _find(args.photos, *args.shard)
    recipe = _recipe(args)
    fields = ["scenes"] if args.scenes_only else ["features", "scenes"]
    settings = {"recipe": recipe.source, "fields": fields, "shard": "{}/{}".format(*args.shard)}
    journal = Journal(args.out, settings)
    if journal.names:
        log.info(f"Resuming: {len(journal.names):,} photos are in {journal.folder}.")
    copies = {"detector": args.detector, "encoder": args.encoder}
    annotator = load_annotator(recipe, fields, copies)

    checksums: dict[str, int] = {}  # of the photos that are done
    skipped: list[str] = []
    progress = _Progress(len(key_of), annotator.device)
    for batch in annotate(annotator, _not_done(photos, journal, checksums), args.batch_size):
        for photo in batch:
            if photo.error:
                skipped.append(photo.name)
                progress.note(f"skipped {photo.name}: {photo.error}")
        if whole := [photo for photo in batch if not photo.error]:
            journal.add(whole)
            checksums |= {photo.name: photo.checksum for photo in whole}
        progress.update(len(checksums) + len(skipped), len(batch))
    rate = progress.finish()
    if not checksums:
        raise UserError(f"No photo of {args.photos} could be read. Copy them again.")

    scratch = journal.folder / "features.h5"
    rows = ((key_of[name], arrays) for name, arrays in journal.read(checksums))
    write_feature_file(scratch, rows, recipe.source, annotator.names)
    _check_out_is_free(args.out)
    scratch.rename(args.out)
    journal.remove()
    summary = f"{args.out}: {len(checksums):,} photos{rate}"
    return f"{summary}\nSkipped {len(skipped):,}: {some_of(skipped)}" if skipped else summary


def _check_out_is_free(out: Path) -> None:
    if out.exists():
        raise UserError(
            f"{out} already exists, and nothing is overwritten. An extraction writes it only when "
            "it has finished. Choose another --out, or remove it first."
        )


def _find(source: str, shard: int, shards: int) -> tuple[dict[str, str], Iterable[Photo]]:
    """The shard's photos, and each one's key, which depends on the other shards' names too."""
    photos: Iterable[Photo]
    if source.startswith(tfds_captions.PREFIX):
        names, photos = tfds_captions.read_tfds_photos(source.removeprefix(tfds_captions.PREFIX))
    else:
        photos = photos_in(path(source))
        names = [photo.name for photo in photos]
    if not names:
        raise UserError(f"{source} holds no photos, such as .jpg, .png or .heic. Check --photos.")
    if len(names) < shards:
        raise UserError(f"{source} has only {len(names):,} photos. Give --shard a smaller N.")
    keys = feature_keys(names)
    key_of = {name: keys[name] for name in sorted(names)[shard - 1 :: shards]}
    return key_of, (photo for photo in photos if photo.name in key_of)


def _recipe(args: argparse.Namespace) -> Recipe:
    if args.like:
        if args.detector_size:
            raise UserError("--like keeps the original's recipe. Leave out --detector-size.")
        sources = read_schema(args.like).sources
        field = "scenes" if args.scenes_only else "features"
        if field not in sources:
            raise UserError(f"{args.like} has no {field}. Leave out --like.")
        return Recipe.of(sources[field], field, args.like)
    if args.scenes_only and (args.detector or args.detector_size):
        raise UserError("--scenes-only uses no detector. Leave out the detector's options.")
    return Recipe(
        Pretrained.find(args.encoder or recipes.ENCODER),
        None if args.scenes_only else Pretrained.find(args.detector or recipes.DETECTOR),
        args.detector_size or recipes.FAST_SIZE,
    )


def _not_done(photos: Iterable[Photo], journal: Journal, done: dict[str, int]) -> Iterator[Photo]:
    """Those that the journal holds, and that have not changed since, go into `done` instead."""
    for photo in photos:
        if photo.name in journal.names:
            with contextlib.suppress(ValueError):
                if journal.holds(photo.name, checksum := zlib.crc32(photo.read())):
                    done[photo.name] = checksum
                    continue
        yield photo


class _Progress:
    """A bar on a terminal, and now and then a line in a log file or a notebook."""

    def __init__(self, total: int, device: Any) -> None:
        log.info(f"Extracting {total:,} photos on {device}.")
        self._bar = tqdm(desc="photos", total=total, unit="photo", disable=None)
        self._total, self._extracted = total, 0
        self._start = self._last_line = time.monotonic()

    def note(self, message: str) -> None:
        with tqdm.external_write_mode():
            log.warning(message)

    def update(self, done: int, extracted: int) -> None:
        self._extracted += extracted
        self._bar.update(done - self._bar.n)
        if self._bar.disable and time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            left = tqdm.format_interval((self._total - done) / self._rate())
            log.info(
                f"{done:,} of {self._total:,} photos, {self._rate():.1f} a second, {left} left"
            )

    def finish(self) -> str:
        self._bar.close()
        return f", at {self._rate():.2f} a second" if self._extracted else ""

    def _rate(self) -> float:
        return self._extracted / (time.monotonic() - self._start)


if __name__ == "__main__":
    # A scheduler's stop then ends as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
