"""One image's arrays, and many of them padded into a batch.

Axis names, here and in every signature of the project:

    B images          N regions        R relations      F feature width
    S scenes          K concepts       M encoder nodes  D model width
    C captions, samples or beams of one image           T token positions
    Q references      L reference positions             V vocabulary      P cues
"""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from input_pipeline.data.schema import Schema
from input_pipeline.errors import UserError

# NumPy arrays from a loader; JAX arrays once on a device.
Array: TypeAlias = Any


@dataclasses.dataclass(frozen=True)
class Example:
    """One image, as a model sees it. What the data lacks is None.

    Attributes:
      features: [N, F] region features.
      boxes: [N, 4] left, top, right and bottom, as shares of the image's width and height.
      labels: [N] each region's detected label.
      relations: [R, 3] subject's region, predicate, object's region.
      scenes: [S] probabilities.
      concepts: [K] the likeliest concepts, best first.
      concept_scores: [K] their probabilities.
      schema: Set on a dataset's examples, so that a run can refuse data from another source.
      extras: Inputs of one's own, by name. See `Dataset.attach`.
      facts: What the user knows of the image, as text, by column.
      cues: The facts and any prompt, as a family spells them for its model: ids above 0.
    """

    features: Array
    boxes: Array = None
    labels: Array = None
    relations: Array = None
    scenes: Array = None
    concepts: Array = None
    concept_scores: Array = None
    schema: Schema | None = dataclasses.field(default=None, repr=False)
    extras: Mapping[str, Array] = dataclasses.field(default_factory=dict)
    facts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    cues: Sequence[int] = ()


class Batch(NamedTuple):
    """Padded images. Masks are True on real entries, and padding is zero.

    Scenes, concepts, relations, captions and references that were not asked for have an axis of
    length 0. Boxes and labels that were not asked for are zero.
    """

    features: Array  # [B, N, F] float16
    boxes: Array  # [B, N, 4] float32
    labels: Array  # [B, N] int32
    region_mask: Array  # [B, N]
    relations: Array  # [B, R, 3] int32: subject's region, predicate, object's region
    relation_mask: Array  # [B, R]
    scenes: Array  # [B, S] float32
    concepts: Array  # [B, K] int32
    concept_scores: Array  # [B, K] float32
    captions: Array  # [B, C, T] int32 targets: known words, then the end token unless cut
    references: Array  # [B, Q, L] int32: all captions, uncut, rare words kept, no end token
    image_mask: Array  # [B] False on the rows that only fill the batch up
    rows: Array  # [B] int32: each image's row in the global batch
    extras: Mapping[str, Array] = {}  # each [B, ...], or [B, N, ...] if it is of the regions


class Shape(NamedTuple):
    """The lengths that a batch is padded to."""

    regions: int
    relations: int = 0
    captions: tuple[int, int] = (0, 0)
    references: tuple[int, int] = (0, 0)
    cues: int = 0


CONCEPTS_KEPT = 50
CUES = "cues"  # among a batch's extras, if any image has some: [B, P] int32, padded on the left
_ALIGNMENT = 64


def collate(
    examples: Sequence[Example], rows: range, shape: Shape, schema: Schema, inputs: Collection[str]
) -> Batch:
    """Pad `examples` into the first of `rows`. Captions and references are left empty."""

    def zeros(dtype: type | str, *axes: int) -> np.ndarray:
        return np.zeros((len(rows), *axes), dtype)

    concepts = min(CONCEPTS_KEPT, schema.count("concepts")) if "concepts" in inputs else 0
    extras = {name: extra for name, extra in schema.extras.items() if name in inputs}
    batch = Batch(
        features=aligned(np.zeros, (len(rows), shape.regions, schema.feature_size), np.float16),
        boxes=zeros(np.float32, shape.regions, 4),
        labels=zeros(np.int32, shape.regions),
        region_mask=zeros(bool, shape.regions),
        relations=zeros(np.int32, shape.relations, 3),
        relation_mask=zeros(bool, shape.relations),
        scenes=zeros(np.float32, schema.count("scenes") if "scenes" in inputs else 0),
        concepts=zeros(np.int32, concepts),
        concept_scores=zeros(np.float32, concepts),
        captions=zeros(np.int32, *shape.captions),
        references=zeros(np.int32, *shape.references),
        image_mask=np.arange(len(rows)) < len(examples),
        rows=np.asarray(rows, np.int32),
        extras={name: zeros(e.dtype, *e.shape_for(shape.regions)) for name, e in extras.items()},
    )
    fields = [name for name in inputs if name not in extras] + ["concept_scores"] * bool(concepts)
    if shape.cues:
        batch = batch._replace(extras={**batch.extras, CUES: zeros(np.int32, shape.cues)})
        put_cues(batch, [example.cues for example in examples])
    for row, example in enumerate(examples):
        for field in fields:
            values = getattr(example, field)
            getattr(batch, field)[row, : len(values)] = values
        regions = len(example.features)
        batch.region_mask[row, :regions] = True
        for name, extra in extras.items():
            if name not in example.extras:
                raise UserError(
                    f"An image has no {name}, which this model reads. "
                    f"Pass Example(..., extras={{{name!r}: ...}})."
                )
            values = extra.checked(example.extras[name], regions, f"An image's {name}")
            batch.extras[name][(row, slice(regions)) if extra.per_region else row] = values
        if "relations" in inputs:
            batch.relation_mask[row, : len(example.relations)] = True
    return batch


def put_cues(batch: Batch, cues: Sequence[Sequence[int]]) -> None:
    for row, own in zip(batch.extras[CUES], cues, strict=False):
        row[len(row) - len(own) :] = own


def aligned(allocate: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """On a CPU, JAX copies an array unless it starts on a multiple of 64 bytes."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = allocate(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def local_rows(batch_size: int, multiple: int, host: int, hosts: int) -> range:
    """One host's rows of a global batch that is filled up to divide by `multiple` and `hosts`."""
    if min(batch_size, multiple) < 1 or not 0 <= host < hosts:
        raise UserError(
            f"Got {batch_size=}, {multiple=}, {host=} and {hosts=}. Sizes must be 1 or more, and "
            "hosts are numbered from 0."
        )
    unit = int(np.lcm(multiple, hosts))
    share = -(-batch_size // unit) * unit // hosts
    return range(host * share, (host + 1) * share)
