"""Encodes the photos that a store does not hold yet, and shows how far it is."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from input_pipeline.data.schema import same_source
from input_pipeline.errors import UserError, log, some_of
from input_pipeline.hosts import ALONE, Hosts
from input_pipeline.photos import annotator as annotators
from input_pipeline.photos.batches import annotate, collection_levels, digest_of, in_threads, warn
from input_pipeline.photos.clusters import MAX_PHOTOS, Clusters
from input_pipeline.photos.encoded import EncodedPhotos
from input_pipeline.photos.extractor import Extractor
from input_pipeline.photos.options import PhotoOptions
from input_pipeline.readers.photo_files import Photo

_SURE = 0.8  # a detector's score
_PHOTOS_TO_JUDGE_BY = 24
_SECONDS_BETWEEN_LINES = 30


class Encoded(NamedTuple):
    digests: dict[str, str]  # of the photos that the store now holds, by name
    skipped: list[str]
    summary: str


def open_store(folder: Path, hosts: Hosts = ALONE) -> EncodedPhotos:
    """With all that the hosts of a stopped command had encoded."""
    if hosts.is_lead:
        (store := EncodedPhotos(folder)).absorb_parts()
    hosts.gather()
    return store if hosts.is_lead else EncodedPhotos(folder)


def stored_of(
    store: EncodedPhotos, photos: Sequence[Photo], hosts: Hosts = ALONE
) -> dict[str, str]:
    """The digests of those `photos` that the store holds, by name."""

    def stored(photo: Photo) -> str:
        with contextlib.suppress(ValueError):  # it is named when it is encoded
            if store.holds(digest := digest_of(photo.read())):
                return digest
        return ""

    photos = hosts.share(photos) if len(store) else []
    found = tqdm(in_threads(stored, photos), "checking", len(photos), False, disable=None, delay=2)
    own = {photo.name: digest for photo, digest in zip(photos, found, strict=True) if digest}
    return {name: digest for share in hosts.gather(own) for name, digest in share.items()}


def encode(
    store: EncodedPhotos,
    photos: Iterable[Photo],
    names: Collection[str],
    options: PhotoOptions,
    *,
    held: Mapping[str, str] = {},
    only: Collection[str] | None = None,
    scenes_only: bool = False,
    hosts: Hosts = ALONE,
) -> Encoded:
    """Bring the photos into the store. Those that cannot be read are named, and skipped.

    Args:
      store: It may hold some of them already.
      photos: They may be gone through twice.
      names: Theirs.
      options: What to encode them with, unless the store has begun.
      held: The digests of the collection's other photos, which are in the store, by name.
      only: The names of one shard. All shards must agree on the levels and clusters.
      scenes_only: Whether to leave out the regions.
      hosts: Each encodes a share. Only the lead's `store` then holds them all.
    """
    extractor, clusters = choose_extractor(store, options, scenes_only)
    done = Encoded({}, [], "")
    if names:
        levels = {} if options.like or not hosts.is_lead else collection_levels(names, photos)
        extractor = dataclasses.replace(extractor, levels={**levels, **extractor.levels})
        extractor = Extractor.of(hosts.gather(extractor.source)[0], "features", store.folder)
        fields = [field for field in ("features", "scenes") if field in extractor.fields]
        fields = ["scenes"] if scenes_only else fields
        annotator = annotators.PhotoAnnotator(extractor, fields, options.copies(extractor))
        mine = names if only is None else only
        is_first_shard = min(names) in mine
        if annotator.unnamed and not extractor.clusters and not is_first_shard:
            raise UserError(
                f"{extractor.encoder.model} needs clusters, and all shards must have the same. "
                "Extract shard 1 first, and give the others --like with its feature file."
            )
        wanted, known = [name for name in names if name in mine], store.names
        # Those of a stopped command need only be checked, so the others are shared by themselves.
        own = set(hosts.share([name for name in wanted if name in known]))
        own.update(hosts.share([name for name in wanted if name not in known]))
        photos = (photo for photo in photos if photo.name in own)
        done = _add(store, annotator, fields, photos, len(own), options.batch_size, hosts)
    if (digests := {**held, **done.digests}) and hosts.is_lead and store.header["unnamed"]:
        _settle_clusters(store, digests.values(), clusters)
    store.header = hosts.gather(store.header)[0]
    return done._replace(digests=digests)


def choose_extractor(
    store: EncodedPhotos, options: PhotoOptions, scenes_only: bool = False
) -> tuple[Extractor, Clusters | None]:
    """That which has begun to fill the store, or else the one that `options` ask for."""
    like = options.extractor_like("scenes" if scenes_only else "features") if options.like else None
    if not store.header:
        return like or (options.new_extractor(scenes_only), None)
    begun = store.extractor
    others = options.disagreements(begun)
    others += ["--like"] * bool(like and not same_source(like[0].source, begun.source))
    others += ["--scenes-only"] * (scenes_only == ("features" in store.header["fields"]))
    if others:
        raise UserError(
            f"{store.folder} holds photos that were encoded with another {' and '.join(others)}. "
            "Give the same options to go on with them, or start in a new place."
        )
    return like or (begun, store.clusters)


def _add(
    store: EncodedPhotos,
    annotator: "annotators.PhotoAnnotator",
    fields: Sequence[str],
    photos: Iterable[Photo],
    total: int,
    batch_size: int | None,
    hosts: Hosts,
) -> Encoded:
    facts = {"fields": fields, "names": annotator.names, "unnamed": annotator.unnamed}
    digests: dict[str, str] = {}
    skipped: list[str] = []
    noticed: dict[str, list[str]] = {}
    progress, doubt = _Progress(total, annotator.device, hosts), ""
    part = store if hosts.is_lead else store.new_part()  # as a file takes only one writer
    for batch in hosts.watching(annotate(annotator, photos, batch_size, store.holds)):
        for photo in batch:
            if photo.error:
                skipped.append(photo.name)
                warn(f"skipped {photo.name}: {photo.error}")
            else:
                digests[photo.name] = photo.digest
            for notice in photo.notices:
                noticed.setdefault(notice, []).append(photo.name)
        if new := [photo for photo in batch if photo.arrays]:
            part.describe(annotator.extractor, **facts)
            part.add(new)
        progress.update(len(digests) + len(skipped), len(new))
        can_judge = len(annotator.top_scores) >= min(_PHOTOS_TO_JUDGE_BY, total - len(skipped))
        if can_judge and not doubt and (doubt := _doubt(annotator.top_scores)):
            warn(doubt)
    shares = hosts.gather((digests, skipped, noticed, progress.encoded))
    digests = {name: digest for share in shares for name, digest in share[0].items()}
    skipped, noticed = [name for share in shares for name in share[1]], {}
    for notice, them in (pair for share in shares for pair in share[2].items()):
        noticed.setdefault(notice, []).extend(them)
    if hosts.is_lead:
        store.absorb_parts()
        if lost := [name for name, digest in digests.items() if digest not in store]:
            raise UserError(
                f"What other hosts encoded has not all reached {store.folder}: {some_of(lost, 3)}. "
                "Check the shared disk, and run the same command again."
            )
    lines = [f"{len(digests):,} photos{progress.finish(sum(share[3] for share in shares))}"]
    lines += [f"{len(them):,} with {what}: {some_of(them, 3)}" for what, them in noticed.items()]
    lines += [f"Skipped {len(skipped):,}: {some_of(skipped)}"] if skipped else []
    return Encoded(digests, skipped, "\n".join(lines))


def _settle_clusters(
    store: EncodedPhotos, digests: Collection[str], given: Clusters | None
) -> None:
    """For an encoder that cannot name regions or scenes: the `given` clusters, or these photos'."""
    fields = store.header["unnamed"]
    if given is None:
        named = " and ".join("regions" if field == "labels" else field for field in fields)
        log.info(
            f"{store.extractor.encoder.model} has no SigLIP text tower to name {named} with, so "
            "they are numbered clusters of these photos' features."
        )
        sample = sorted(digests)[:: math.ceil(len(digests) / MAX_PHOTOS)]
        given = Clusters.fit((store.arrays(digest)["features"] for digest in sample), fields)
    given.save(store.folder)
    names = store.header["names"] | {field: given.names[field] for field in fields}
    store.describe(dataclasses.replace(store.extractor, clusters=given.digest), names=names)


def _doubt(top_scores: Sequence[float]) -> str:
    """What to tell the user, if the detector has been unsure on most photos."""
    unsure = sum(score < _SURE for score in top_scores)
    if 2 * unsure <= len(top_scores):
        return ""
    return (
        f"The detector is unsure on {unsure:,} of {len(top_scores):,} photos so far: nothing in "
        f"them scores {_SURE}. It may name things that are not there. --regions objects needs no "
        "detector, and is quicker: stop this, and start again with that in a new place."
    )


class _Progress:
    """A bar on a terminal, and now and then a line in a log file or a notebook."""

    def __init__(self, total: int, device: str, hosts: Hosts) -> None:
        among = f", as one of {hosts.count} hosts" * (hosts.count > 1)
        log.info(f"Encoding {total:,} photos on {device}{among}.")
        self._bar = tqdm(desc="photos", total=total, unit="photo", disable=None)
        self._total, self.encoded = total, 0
        self._start = self._last_line = time.monotonic()

    def update(self, done: int, encoded: int) -> None:
        self.encoded += encoded
        self._bar.update(done - self._bar.n)
        is_due = time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES
        if self._bar.disable and encoded and is_due:
            self._last_line, rate = time.monotonic(), self._rate(self.encoded)
            left = tqdm.format_interval((self._total - done) / rate)
            log.info(f"{done:,} of {self._total:,} photos, {rate:.1f} a second, {left} left")

    def finish(self, by_all_hosts: int) -> str:
        self._bar.close()
        return f", at {self._rate(by_all_hosts):.2f} a second" if by_all_hosts else ""

    def _rate(self, encoded: int) -> float:
        return encoded / (time.monotonic() - self._start)
