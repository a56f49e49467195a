"""Turn photos into a feature file: regions with boxes, labels and features, and scenes."""

import argparse
import collections
import contextlib
import dataclasses
import math
import re
import signal
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tqdm import tqdm

from input_pipeline.errors import UserError, command_line, log, some_of
from input_pipeline.flags import path, positive
from input_pipeline.photos import clusters as clustering
from input_pipeline.photos import extractor as recipes
from input_pipeline.photos.batches import annotate, load_annotator
from input_pipeline.photos.clusters import Clusters
from input_pipeline.photos.extractor import Extractor
from input_pipeline.photos.journal import Journal, begun_recipe
from input_pipeline.photos.options import new_recipe, recipe_like
from input_pipeline.readers import tfds_captions
from input_pipeline.readers.feature_file import write_feature_file
from input_pipeline.readers.photo_files import Photo, feature_keys, photos_in
from input_pipeline.readers.records import Arrays

if TYPE_CHECKING:
    from input_pipeline.photos.annotator import PhotoAnnotator

Rows: TypeAlias = Iterator[tuple[str, Arrays]]  # by their keys in the feature file

_DETECTOR_SIZES = range(128, 1345)
_GRIDS = range(2, 15)
_SURE = 0.8  # a detector's score
_PHOTOS_TO_JUDGE_BY = 24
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
    add("--like", type=path, metavar="RUN", help="use this run's, dataset's or file's recipe")
    add("--scenes-only", action="store_true", help="for features that lack only SFA's scenes")
    add("--shard", type=_shard, default=(1, 1), metavar="K/N", help="part K of N, counted from 1")
    add("--encoder", metavar="MODEL", help=f"a vision model's name or folder ({recipes.ENCODER})")
    add("--regions", choices=("grid", "detector"), help="where regions come from (grid)")
    add("--grid", type=_among(_GRIDS), metavar="N", help=f"cells a side ({recipes.GRID})")
    add("--detector", metavar="MODEL", help=f"a name or folder ({recipes.DETECTOR})")
    add(
        "--detector-size",
        type=_among(_DETECTOR_SIZES),
        metavar="PIXELS",
        help=f"{recipes.FAST_SIZE}, the default, is fast; 800 finds smaller objects",
    )
    add("--batch-size", type=positive, metavar="N", help="at once (16; detector 4; GPU 32)")
    return parser


def _shard(text: str) -> tuple[int, int]:
    numbers = re.fullmatch(r"([0-9]+)/([0-9]+)", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise argparse.ArgumentTypeError("give K/N with K from 1 to N, such as 1/4")
    return int(numbers[1]), int(numbers[2])


def _among(numbers: range) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) not in numbers:
            raise argparse.ArgumentTypeError(f"give {numbers[0]} to {numbers[-1]}")
        return int(text)

    return parse


def _extract(args: argparse.Namespace) -> str:
    _check_out_is_free(args.out)
    key_of, photos = _find(args.photos, *args.shard)
    recipe, clusters = (
        recipe_like(args) if args.like else (new_recipe(args, begun_recipe(args.out)), None)
    )
    fields = ["scenes"] if args.scenes_only else ["features", "scenes"]
    settings = {"recipe": recipe.source, "fields": fields, "shard": "{}/{}".format(*args.shard)}
    journal = Journal(args.out, settings)
    if journal.names:
        log.info(f"Resuming: {len(journal.names):,} photos are in {journal.folder}.")
    copies = {"detector": args.detector, "encoder": args.encoder}
    annotator = load_annotator(recipe, fields, copies)
    if annotator.unnamed and not clusters:
        _check_can_cluster(args, recipe, annotator.unnamed)

    done, summary = _fill(journal, annotator, photos, len(key_of), args.batch_size)
    if not done:
        raise UserError(f"No photo of {args.photos} could be read. Copy them again.")
    rows: Rows = ((key_of[name], arrays) for name, arrays in journal.read(done))
    names, assets = annotator.names, {}
    if unnamed := annotator.unnamed:
        clusters = clusters or _fit_clusters(journal, done, unnamed)
        recipe = dataclasses.replace(recipe, clusters=clusters.digest)
        rows = _with_clusters(rows, clusters, unnamed, args.scenes_only)
        names, assets = names | {f: clusters.names[f] for f in unnamed}, clusters.assets

    scratch = journal.folder / "features.h5"
    write_feature_file(scratch, rows, recipe.source, names, assets)
    _check_out_is_free(args.out)
    scratch.rename(args.out)
    journal.remove()
    return f"{args.out}: {summary}"


def _fill(
    journal: Journal,
    annotator: "PhotoAnnotator",
    photos: Iterable[Photo],
    total: int,
    batch_size: int | None,
) -> tuple[dict[str, int], str]:
    """Returns the checksums of the photos that are now in the journal, and a summary."""
    done: dict[str, int] = {}
    skipped: list[str] = []
    noticed = collections.defaultdict(list)
    progress, doubt = _Progress(total, annotator.device), ""
    for batch in annotate(annotator, _not_done(photos, journal, done), batch_size):
        for photo in batch:
            if photo.error:
                skipped.append(photo.name)
                progress.note(f"skipped {photo.name}: {photo.error}")
            for notice in photo.notices:
                noticed[notice].append(photo.name)
        if whole := [photo for photo in batch if not photo.error]:
            journal.add(whole)
            done |= {photo.name: photo.checksum for photo in whole}
        progress.update(len(done) + len(skipped), len(batch))
        can_judge = len(annotator.top_scores) >= min(_PHOTOS_TO_JUDGE_BY, total - len(skipped))
        if can_judge and not doubt and (doubt := _doubt(annotator.top_scores)):
            progress.note(doubt)
    lines = [f"{len(done):,} photos{progress.finish()}"]
    lines += [f"{len(them):,} with {what}: {some_of(them, 3)}" for what, them in noticed.items()]
    lines += [f"Skipped {len(skipped):,}: {some_of(skipped)}"] if skipped else []
    return done, "\n".join(lines)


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


def _check_can_cluster(args: argparse.Namespace, recipe: Extractor, fields: Sequence[str]) -> None:
    if args.shard[0] > 1:
        raise UserError(
            f"{recipe.encoder.model} needs clusters, and all shards must have the same. Extract "
            f"--shard 1/{args.shard[1]} first, and give the others --like with its feature file."
        )
    named = " and ".join("regions" if field == "labels" else field for field in fields)
    log.warning(
        f"{recipe.encoder.model} has no SigLIP text tower to name {named} with, so they are "
        "numbered clusters of these photos' features."
    )


def _fit_clusters(journal: Journal, done: Mapping[str, int], fields: Sequence[str]) -> Clusters:
    names = sorted(done)[:: math.ceil(len(done) / clustering.MAX_PHOTOS)]
    sample = journal.read({name: done[name] for name in names})
    return Clusters.fit((arrays["features"] for _, arrays in sample), fields)


def _with_clusters(
    rows: Rows, clusters: Clusters, fields: Sequence[str], scenes_only: bool
) -> Rows:
    for key, arrays in rows:
        assigned = {field: clusters.assign(arrays["features"], field) for field in fields}
        yield key, assigned if scenes_only else arrays | assigned


def _doubt(top_scores: Sequence[float]) -> str:
    """What to tell the user, if the detector has been unsure on most photos."""
    unsure = sum(score < _SURE for score in top_scores)
    if 2 * unsure <= len(top_scores):
        return ""
    return (
        f"The detector is unsure on {unsure:,} of {len(top_scores):,} photos so far: nothing in "
        f"them scores {_SURE}. It may name things that are not there. --regions grid needs no "
        "detector, and is quicker: stop this, and give that with another --out."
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
