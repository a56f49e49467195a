"""Which images and captions make up each step's batch.

A batch depends on the seed, the stage and the step alone. Every host derives the same plan, and
a step number is all the data state that a checkpoint needs.
"""

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from input_pipeline.data.batch import Batch, Example, Shape, collate
from input_pipeline.data.buckets import make_buckets
from input_pipeline.data.features import Features
from input_pipeline.data.schema import Schema
from input_pipeline.errors import UserError
from input_pipeline.json_files import Location
from input_pipeline.text.vocabulary import END, PAD, UNKNOWN

STAGES = ("xe", "rl")
_EPOCH_STREAM, _CAPTION_STREAM, _REGION_STREAM = range(3)
_WORKERS = 2
_STEPS_AHEAD = 4
T = TypeVar("T")


class Images(Protocol):
    """What a plan needs of a `Dataset`."""

    path: Location
    schema: Schema
    features: Features

    def indices(self, split: str) -> np.ndarray: ...
    def counts(self, what: str) -> np.ndarray: ...
    def example(self, index: int, features: np.ndarray) -> Example: ...
    def padded_tokens(self, images: list[int], chosen: np.ndarray, width: int) -> np.ndarray: ...


def captioned_images(dataset: Images, split: str) -> np.ndarray:
    indices = dataset.indices(split)
    indices = indices[dataset.counts("caption")[indices] > 0]
    if not len(indices):
        raise UserError(
            f"{dataset.path} has no captions in split {split!r}, and training needs them. "
            "Prepare it from a captions file that has some."
        )
    return indices


class Outline(NamedTuple):
    """A batch whose features are still to be read, and have a width of 0."""

    batch: Batch
    images: np.ndarray  # [B] indices in the dataset, and -1 where a row only fills the batch up
    regions: np.ndarray  # [B, N] which of its image's regions each place shows


@dataclasses.dataclass
class BatchPlan:
    """The batches of one stage. `Dataset.batches` describes the settings."""

    dataset: Images
    split: str
    batch_size: int
    stage: str = "xe"
    seed: int = 0
    captions_per_image: int = 5
    max_words: int = 24
    inputs: Collection[str] | None = None
    buckets: int = 8
    regions_per_image: int = 0  # an image with more shows a random few at each step; 0 shows all

    def __post_init__(self) -> None:
        if self.stage not in STAGES:
            raise UserError(f"There is no stage {self.stage!r}. Choose from: {', '.join(STAGES)}.")
        schema = self.dataset.schema
        self.fields = tuple(schema.sources if self.inputs is None else self.inputs)
        schema.require(dict.fromkeys(self.fields, ""), self.dataset.path)
        self._featureless = dataclasses.replace(schema, feature_size=0)
        images = captioned_images(self.dataset, self.split)
        regions = self.dataset.counts("region")
        if self.regions_per_image:
            regions = np.minimum(regions, self.regions_per_image)
        relations = self.dataset.counts("relation") if "relations" in self.fields else 0 * regions
        sizes = np.stack([regions[images], relations[images]], axis=1)
        text = self._text_shape(images)
        self._caption_counts, self._region_counts = map(self.dataset.counts, ("caption", "region"))
        self._buckets = []
        for rows in make_buckets(sizes, self.batch_size, self.buckets):
            most_regions, most_relations = sizes[rows].max(axis=0).tolist()
            self._buckets.append((images[rows], Shape(most_regions, most_relations, *text)))
        self.steps_per_epoch = -(-len(images) // self.batch_size)
        # Loaders work ahead, so two epochs can be in use at once.
        self._epoch = functools.lru_cache(maxsize=2)(self._plan_epoch)

    def _text_shape(self, images: np.ndarray) -> tuple[tuple[int, int], tuple[int, int]]:
        """The shapes of one image's captions and of its references."""
        counts = self.dataset.counts("caption")
        in_split = np.repeat(np.isin(np.arange(len(counts)), images), counts)
        most, longest = int(counts[images].max()), int(self.dataset.counts("token")[in_split].max())
        if self.stage == "rl":
            return (0, 0), (most, longest)
        return (min(most, self.captions_per_image), min(longest, self.max_words) + 1), (0, 0)

    def _random(self, stream: int, *numbers: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, STAGES.index(self.stage), stream, *numbers])

    def _plan_epoch(self, epoch: int) -> list[tuple[np.ndarray, Shape]]:
        random = self._random(_EPOCH_STREAM, epoch)
        batches = []
        for images, shape in self._buckets:
            cuts = range(self.batch_size, len(images), self.batch_size)
            batches += [(part, shape) for part in np.split(random.permutation(images), cuts)]
        return [batches[index] for index in random.permutation(len(batches))]

    def images(self, step: int) -> tuple[np.ndarray, Shape]:
        """The dataset indices of a step's global batch, and the shape that they are padded to."""
        epoch, position = divmod(step, self.steps_per_epoch)
        return self._epoch(epoch)[position]

    def _choose(self, step: int, rows: range) -> tuple[list[int], np.ndarray, Shape]:
        """The images in `rows`, and [images, C] which captions of theirs, where they have them."""
        images, shape = self.images(step)
        mine = images[rows.start : rows.stop].tolist()
        chosen = np.tile(np.arange(shape.captions[0] or shape.references[0]), (len(mine), 1))
        if self.stage == "xe":
            # Drawn for the global batch, so that the choice is the same on any number of hosts.
            counts = self._caption_counts[images]
            draws = self._random(_CAPTION_STREAM, step).random((len(images), counts.max()))
            draws[np.arange(counts.max()) >= counts[:, None]] = np.inf
            order = draws[rows.start : rows.stop].argsort()[:, : shape.captions[0]]
            chosen[:, : order.shape[1]] = order
        return mine, chosen, shape

    def step_of_each_shape(self) -> list[int]:
        return list({shape: step for step, (_, shape) in enumerate(self._epoch(0))}.values())

    def of_rows(self, step: int, rows: range) -> np.ndarray:
        """The images in these rows of a step's global batch, as `Outline.images` has them."""
        images = self.images(step)[0][rows.start : rows.stop]
        return np.append(images, np.full(len(rows) - len(images), -1))

    def batch(self, step: int, rows: range | None = None) -> Batch:
        """These `rows` of a step's global batch; by default, all."""
        return self._assemble(step, rows or range(self.batch_size), with_features=True).batch

    def outline(self, step: int, rows: range) -> Outline:
        return self._assemble(step, rows, with_features=False)

    def _assemble(self, step: int, rows: range, with_features: bool) -> Outline:
        mine, chosen, shape = self._choose(step, rows)
        if with_features:
            schema, features = self.dataset.schema, self.dataset.features.read(mine)
        else:
            schema, features = (
                self._featureless,
                (np.empty((n, 0)) for n in self._region_counts[mine]),
            )
        examples = list(map(self.dataset.example, mine, features))
        regions = np.tile(np.arange(shape.regions), (len(rows), 1))
        for row, example in enumerate(examples):
            if 0 < self.regions_per_image < len(example.features):
                random = self._random(_REGION_STREAM, step, mine[row])
                regions[row] = _some_regions(example, self.regions_per_image, random)
                examples[row] = _with_regions(example, regions[row], schema)
        batch = collate(examples, rows, shape, schema, self.fields)
        if self.stage == "rl":
            longest = shape.references[1]
            batch.references[: len(mine)] = self.dataset.padded_tokens(mine, chosen, longest)
        else:
            batch.captions[: len(mine)] = self._targets(mine, chosen, shape)
        return Outline(batch, self.of_rows(step, rows), regions)

    def _targets(self, images: list[int], chosen: np.ndarray, shape: Shape) -> np.ndarray:
        targets = self.dataset.padded_tokens(images, chosen, shape.captions[1])
        lengths = (targets != PAD).sum(axis=-1, keepdims=True)
        # A cut caption gets no end token, or the model would learn to stop mid-phrase.
        targets[..., self.max_words :] = PAD
        targets[(np.arange(targets.shape[-1]) == lengths) & (lengths > 0)] = END
        return np.where(targets < self.dataset.schema.vocabulary.size, targets, UNKNOWN)


def made_ahead(
    make: Callable[[int, range], T], steps: range, rows: range
) -> Generator[T, None, None]:
    """`make(step, rows)` for each step, in order. Threads work on the next few."""
    pool = ThreadPoolExecutor(_WORKERS)
    ahead: collections.deque[Future[T]] = collections.deque()
    try:
        for step in steps:
            ahead.append(pool.submit(make, step, rows))
            if len(ahead) > _STEPS_AHEAD:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:  # which may run as Python exits, when threads can no longer be waited for
        pool.shutdown(wait=False)


def _some_regions(example: Example, count: int, random: np.random.Generator) -> np.ndarray:
    """The first, then those that are in a relation, then others."""
    ranks = random.random(len(example.features))
    if example.relations is not None:
        ranks[example.relations[:, ::2]] -= 1
    ranks[0] = -2
    return np.sort(ranks.argsort()[:count])


def _with_regions(example: Example, kept: np.ndarray, schema: Schema) -> Example:
    if (relations := example.relations) is not None:
        relations = relations[np.isin(relations[:, ::2], kept).all(axis=1)]
        relations[:, ::2] = np.searchsorted(kept, relations[:, ::2])
    fields = {name: getattr(example, name) for name in ("features", "boxes", "labels")}
    rows = {name: values[kept] for name, values in fields.items() if values is not None}
    extras = {
        name: values[kept] if schema.extras[name].per_region else values
        for name, values in example.extras.items()
    }
    return dataclasses.replace(example, **rows, relations=relations, extras=extras)
