"""Turn photos into a feature file: regions with boxes, labels and features, and scenes."""

import argparse
import os
import re
import signal
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.data.batch import Example
from input_pipeline.errors import UserError, log, log_to_stderr
from input_pipeline.flags import alone
from input_pipeline.hosts import ALONE, Hosts, add_host_flags, joined
from input_pipeline.photos.encoding import encode, open_store
from input_pipeline.photos.options import PhotoOptions, add_photo_flags
from input_pipeline.readers import tfds_captions
from input_pipeline.readers.collection import find_collection_photos
from input_pipeline.readers.feature_file import write_feature_file
from input_pipeline.readers.photo_files import Photo, feature_keys
from input_pipeline.readers.records import Arrays, Size


def extract_features(
    photos: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    scenes_only: bool = False,
    shard: tuple[int, int] = (1, 1),
    **options: Any,
) -> Path:
    """Do what `tcic-jax extract` does, and return the feature file's path.

    Args:
      photos: A folder, with its subfolders; a Parquet file or a shard; or "tfds:coco_captions".
      out: A new HDF5 file. After a stop, the same call carries on.
      scenes_only: For features that lack only SFA's scenes.
      shard: (K, N) is part K of N, counted from 1.
      options: The command's other flags, such as `encoder`, `grid` or `like`.
    """
    log_to_stderr()
    log.info(_extract(str(photos), out, scenes_only, shard, PhotoOptions(**options)))
    return Path(out).expanduser()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --photos DIR --out features.h5 [options]"
    parser.epilog = "After a stop, the same command resumes."
    add = parser.add_argument
    add("--photos", required=True, metavar="PATH", help="a folder, Parquet, a shard or tfds:NAME")
    add("--out", required=True, metavar="FILE", help="a new HDF5 file")
    add("--scenes-only", action="store_true", help="for features that lack only SFA's scenes")
    add("--shard", type=_shard, default=(1, 1), metavar="K/N", help="part K of N, counted from 1")
    add_photo_flags(parser)
    add_host_flags(parser)


def run(args: argparse.Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is as Ctrl-C
    options = PhotoOptions.from_flags(args)
    with joined(args) as hosts:
        summary = _extract(args.photos, args.out, args.scenes_only, args.shard, options, hosts)
        if hosts.is_lead:
            print(summary)


def _shard(text: str) -> tuple[int, int]:
    if not (numbers := re.fullmatch(r"([0-9]+)/([0-9]+)", text)):
        raise argparse.ArgumentTypeError("give K/N with K from 1 to N, such as 1/4")
    return int(numbers[1]), int(numbers[2])


def _extract(
    source: str,
    out: str | os.PathLike[str],
    scenes_only: bool,
    shard: tuple[int, int],
    options: PhotoOptions,
    hosts: Hosts = ALONE,
) -> str:
    if scenes_only and not options.like and (options.wants_detector or options.wants_grid):
        raise UserError("--scenes-only uses no detector and no grid. Leave out their options.")
    with hosts.new_file(out) as file:
        names, photos = _find(source)
        key_of = _keys_of_shard(source, names, *shard)
        hosts.check_same("photos and options", [names, shard, scenes_only])
        store = open_store(file.with_name(f"{file.name}.encoded"), hosts)
        if len(store):
            log.info(f"Resuming: {len(store):,} photos are in {store.folder}.")
        done = encode(
            store, photos, names, options, only=key_of, scenes_only=scenes_only, hosts=hosts
        )
        if not done.digests:
            raise UserError(f"No photo of {source} could be read. Copy them again.")
        keys = (key_of[name] for name in done.digests)
        rows = (_row(*photo, scenes_only) for photo in store.examples(done.digests.values()))
        made_by, names_of = store.extractor.source, store.header["names"]
        if hosts.is_lead:
            write_feature_file(file, zip(keys, rows, strict=True), made_by, names_of, store.assets)
    return f"{out}: {done.summary}"


def _find(source: str) -> tuple[list[str], Iterable[Photo]]:
    if source.startswith(tfds_captions.PREFIX):  # all JPEGs, so gone through only once
        return tfds_captions.read_tfds_photos(source.removeprefix(tfds_captions.PREFIX))
    found = find_collection_photos([source])
    return [photo.name for photo in found], found


def _keys_of_shard(source: str, names: Sequence[str], shard: int, shards: int) -> dict[str, str]:
    """Each photo's key in the feature file, which depends on the other shards' names too."""
    if not 1 <= shard <= shards:
        raise UserError(f"--shard is {shard}/{shards}. Give K/N with K from 1 to N, such as 1/4.")
    if not names:
        raise UserError(f"{source} holds no photos, such as .jpg, .png or .heic. Check --photos.")
    if len(names) < shards:
        raise UserError(f"{source} has only {len(names):,} photos. Give --shard a smaller N.")
    keys = feature_keys(names)
    return {name: keys[name] for name in sorted(names)[shard - 1 :: shards]}


def _row(example: Example, size: Size, scenes_only: bool) -> Arrays:
    """As a feature file has it, with boxes in pixels."""
    regions = {
        "features": example.features,
        "boxes": example.boxes * np.array(size * 2, np.float32),
        "labels": example.labels,
        "size": np.array(size, np.int32),
    }
    fields = ({} if scenes_only else regions) | {"scenes": example.scenes}
    return {field: values for field, values in fields.items() if values is not None}


main = alone("input_pipeline.extract", __doc__, add_arguments, run)
if __name__ == "__main__":
    main()
