"""Groups of like-sized images, so that little of a batch is padding."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from input_pipeline.data.batch import Example, Shape

# A bucket holds enough batches for their make-up to change from epoch to epoch.
_MIN_BATCHES = 4
# Each bucket costs a compilation, so a cut must save this share of the real nodes.
_MIN_SAVING = 0.03
_ORDINARY_NODES = 256  # regions, relations and cues


class SizeClass(NamedTuple):
    places: list[int]  # among the examples
    rows: int  # in each of its batches
    shape: Shape


def size_classes(
    examples: Sequence[Example], inputs: Collection[str], batch_size: float
) -> Iterator[SizeClass]:
    """For a trained model, whose calls of many sizes should share a few compilations.

    Images of ordinary size share one shape. Larger ones go with those within a factor of two,
    and fewer at a time.
    """
    has_relations = "relations" in inputs
    sizes = np.array(
        [(len(e.features), has_relations and len(e.relations), len(e.cues)) for e in examples]
    )
    classes = np.array([power_of_two(max(int(n), _ORDINARY_NODES)) for n in sizes.sum(axis=1)])
    for nodes in np.unique(classes).tolist():
        places = np.flatnonzero(classes == nodes)
        regions, relations, cues = (-(-sizes[places].max(axis=0) // 4) * 4).tolist()
        shape = Shape(regions, relations, cues=cues and power_of_two(cues))
        room = max(1, int(batch_size * _ORDINARY_NODES / nodes))
        yield SizeClass(places.tolist(), min(room, power_of_two(len(places))), shape)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class _Cut(NamedTuple):
    saving: int
    parts: tuple[np.ndarray, ...]


def make_buckets(sizes: np.ndarray, batch_size: int, limit: int) -> list[np.ndarray]:
    """Partition the rows of `sizes` [images, axes], again and again where it saves most padding.

    Cuts fall on multiples of `batch_size`, so an epoch has one partial batch at most.
    """
    buckets = [np.arange(len(sizes))]
    while len(buckets) < limit:
        cuts = [_best_cut(sizes, bucket, batch_size) for bucket in buckets]
        best = int(np.argmax([cut.saving for cut in cuts]))
        if cuts[best].saving <= _MIN_SAVING * sizes.sum():
            break
        buckets[best : best + 1] = cuts[best].parts
    return buckets


def _best_cut(sizes: np.ndarray, bucket: np.ndarray, batch_size: int) -> _Cut:
    best = _Cut(0, (bucket,))
    smallest = _MIN_BATCHES * batch_size
    places = np.arange(smallest, len(bucket) - smallest + 1, batch_size)
    if not len(places):
        return best
    for axis in range(sizes.shape[1]):
        ordered = bucket[np.argsort(sizes[bucket, axis], kind="stable")]
        head = np.maximum.accumulate(sizes[ordered]).sum(axis=1)
        tail = np.maximum.accumulate(sizes[ordered[::-1]]).sum(axis=1)[::-1]
        padded = places * head[places - 1] + (len(bucket) - places) * tail[places]
        saving = int(len(bucket) * head[-1] - padded.min())
        if saving > best.saving:
            best = _Cut(saving, tuple(np.split(ordered, [places[padded.argmin()]])))
    return best
