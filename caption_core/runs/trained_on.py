"""Which images a run trained on, so that none of them is scored as if it were held out."""

import contextlib
import hashlib
import io
import json
import zipfile
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, UserError
from input_pipeline.data.order import captioned_images
from input_pipeline.errors import log, some_of
from input_pipeline.json_files import write_whole
from input_pipeline.readers.image_names import identity

_FILE = "trained_on.npz"
_LOST = "lost"  # in place of a fingerprint, for a run that this one started from and that is gone

# By the fingerprint of the run's dataset, and of those of the runs that it started from: a row for
# each training image, or no rows where the images are not known.
Record = dict[str, np.ndarray]
_NOT_KNOWN = np.zeros(0)


class Overlap(NamedTuple):
    """How far a split is held out from some runs."""

    seen: frozenset[int]  # images that a run trained on, which are not to be scored
    twins: int  # images that the dataset's own splits hold twice, which are scored as given
    is_known: bool  # whether every run's training images are
    notes: list[str]  # all this in sentences, to stand beside the scores

    def document(self) -> dict[str, Any]:
        counts = {"left_out": len(self.seen), "twins": self.twins}
        return counts | {"is_known": self.is_known, "notes": self.notes}


def keep_trained_on(
    run: RunFolder, dataset: Dataset, init_from: str, resuming: bool = False
) -> None:
    """Record the training images, with those of the run that this one starts from."""
    if resuming and _stored(run):
        return
    record = _inherited(init_from, dataset, [str(run)]) | {dataset.fingerprint: _rows(dataset)}
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **record)
    write_whole(run.path / _FILE, content.getvalue())
    if init_from and (seen := _found(record, dataset, np.flatnonzero(dataset.splits == "val"))):
        log.warning(
            f"warning: {init_from} trained on {len(seen):,} of the validation images. They flatter "
            "the scores that choose the weights, and are left out of the closing ones."
        )


def overlap(runs: Sequence[RunFolder], dataset: Dataset, split: str) -> Overlap:
    """The training split is scored whole: nobody takes it for held out, and a note says so."""
    if split == "train":
        return Overlap(frozenset(), 0, True, ["This is the training split: it is not held out."])
    records = [_record(run, dataset) for run in runs]
    # Of two records of one dataset, the one that knows its images comes last.
    parts = sorted((part for r in records for part in r.items()), key=lambda part: len(part[1]))
    record, images, names = dict(parts), dataset.indices(split), dataset.file_names
    seen, notes = _found(record, dataset, images), []
    if seen:
        notes.append(
            f"{len(seen):,} of the {len(images):,} {split} images were trained on, and are left "
            f"out of the scores: {some_of([names[index] for index in sorted(seen)], 3)}."
        )
    twins = dataset.twins_across(split) if dataset.fingerprint in record else []
    if pairs := [f"{names[a]} = {names[b]}" for a, b in twins if a not in seen]:
        notes.append(
            f"{len(pairs):,} of the {len(images):,} {split} images have a twin in the training "
            f"split, a near copy or a shot with the same captions, which flatters the scores: "
            f"{some_of(pairs, 3)}."
        )
    unknown = {key for key, rows in record.items() if not len(rows)} - {dataset.fingerprint}
    if doubtful := [str(run) for run, its in zip(runs, records, strict=True) if unknown & {*its}]:
        notes.append(
            f"It cannot be told whether {some_of(doubtful)} trained on these images, so they may "
            "not be held out: exports and older runs keep no record of their training images."
        )
    return Overlap(seen, len(pairs), not unknown, notes)


def count_trained_on(runs: Sequence[RunFolder], dataset: Dataset, images: Sequence[int]) -> int:
    """How many of `images`, from any of the splits, a run is known to have trained on."""
    seen: set[int] = set()
    for record in (_record(run, dataset) for run in runs):
        seen |= _found(record, dataset, np.asarray(images))
        if dataset.fingerprint in record:
            seen |= set(captioned_images(dataset, "train").tolist()).intersection(images)
    return len(seen)


def _found(record: Record, dataset: Dataset, images: np.ndarray) -> frozenset[int]:
    """Those of `images` that were training images of another dataset than this."""
    seen = np.zeros(len(images), bool)
    for fingerprint, rows in record.items():
        if fingerprint != dataset.fingerprint and len(rows):
            seen |= dataset.find(rows["sketch"])[images] >= 0
            seen |= np.isin(_labels(dataset, images), rows["label"])
    return frozenset(images[seen].tolist())


def _rows(dataset: Dataset) -> np.ndarray:
    images = captioned_images(dataset, "train")
    sketches = dataset.sketches[images]
    rows = np.zeros(len(images), [("sketch", sketches.dtype, sketches.shape[1]), ("label", "S16")])
    rows["sketch"], rows["label"] = sketches, _labels(dataset, images)
    return rows


def _labels(dataset: Dataset, images: np.ndarray) -> np.ndarray:
    """Digests of name and captions together, which know an image through another encoder too."""
    facts = ([identity(dataset.file_names[n]), sorted(dataset.captions(n))] for n in images)
    return np.array([hashlib.sha256(json.dumps(f).encode()).hexdigest() for f in facts], "S16")


def _stored(run: RunFolder) -> Record:
    with contextlib.suppress(FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile):
        return dict(np.load(io.BytesIO((run.path / _FILE).read_bytes())))
    return {}


def _record(run: RunFolder, at_hand: Dataset, later: Collection[str] = ()) -> Record:
    """The stored one, or else what the paths in the run's config still tell.

    No rows are needed for the dataset `at_hand`, whose splits say it all. `later` are the runs
    that started from this one.
    """
    if record := _stored(run):
        return record
    init_from, fingerprint = run.config(None).init_from, run.document()["dataset_fingerprint"]
    dataset = run.own_dataset() if fingerprint != at_hand.fingerprint else None
    rows = _NOT_KNOWN if dataset is None else _rows(dataset)
    return _inherited(init_from, at_hand, [*later, str(run)]) | {fingerprint: rows}


def _inherited(init_from: str, at_hand: Dataset, later: Collection[str]) -> Record:
    if not init_from:
        return {}
    with contextlib.suppress(UserError):
        if init_from not in later:
            return _record(RunFolder(init_from), at_hand, later)
    return {_LOST: _NOT_KNOWN}
