"""Which images and captions make up each step's batch.

A batch depends on the seed, the stage and the step alone. Every host derives the same plan, and
a step number is all the data state that a checkpoint needs.
"""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from input_pipeline.data.batch import CUES, Batch, Shape, aligned, collate, put_cues
from input_pipeline.data.buckets import make_buckets
from input_pipeline.data.extras import array_name
from input_pipeline.data.features import Features
from input_pipeline.data.schema import Schema
from input_pipeline.errors import UserError
from input_pipeline.json_files import Location
from input_pipeline.text.vocabulary import END, PAD, UNKNOWN

STAGES = ("xe", "rl")
_EPOCH_STREAM, _CAPTION_STREAM, _REGION_STREAM = range(3)


class Images(Protocol):
    """What a plan needs of a `Dataset`."""

    path: Location
    schema: Schema
    features: Features
    arrays: dict[str, np.ndarray]
    cues: Sequence[Sequence[int]]

    def indices(self, split: str) -> np.ndarray: ...
    def counts(self, what: str) -> np.ndarray: ...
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
        text = *self._text_shape(images), max(map(len, self.dataset.cues), default=0)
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
        batch = collate([], rows, shape, self._featureless, self.fields)
        regions = np.tile(np.arange(shape.regions), (len(rows), 1))
        self._fill_graph(batch, regions, mine, step)
        self._fill_others(batch, regions[: len(mine)], mine)
        size = *regions.shape, self.dataset.schema.feature_size * with_features
        batch = batch._replace(features=aligned(np.empty, size, np.float16))
        batch.features[~batch.region_mask] = 0  # and no more, since zeroing costs half of copying
        for row, features in enumerate(self.dataset.features.read(mine * with_features)):
            shown = features[regions[row]] if len(features) > shape.regions else features
            batch.features[row, : len(shown)] = shown
        if self.stage == "rl":
            longest = shape.references[1]
            batch.references[: len(mine)] = self.dataset.padded_tokens(mine, chosen, longest)
        else:
            batch.captions[: len(mine)] = self._targets(mine, chosen, shape)
        return Outline(batch, self.of_rows(step, rows), regions)

    def _fill_graph(self, batch: Batch, regions: np.ndarray, images: list[int], step: int) -> None:
        """The masks and relations, and in `regions` the choice for images that have too many."""
        arrays, count, counts = self.dataset.arrays, len(images), self._region_counts[images]
        spans = arrays["relation_spans"][images]
        all_relations = arrays.get("relations", np.zeros((0, 3), np.int32))
        batch.image_mask[:count] = True
        batch.region_mask[:count] = regions[:count] < counts[:, None]
        places = spans[:, :1] + np.arange(batch.relations.shape[1])
        batch.relation_mask[:count] = is_real = places < spans[:, 1:]
        batch.relations[:count][is_real] = all_relations[places[is_real]]
        for row in np.flatnonzero(counts > regions.shape[1]).tolist():
            relations = all_relations[slice(*spans[row])]
            ranks = self._random(_REGION_STREAM, step, images[row]).random(counts[row])
            regions[row] = kept = _some_regions(ranks, relations, regions.shape[1])
            if "relations" in self.fields:
                relations = relations[np.isin(relations[:, ::2], kept).all(axis=1)]
                relations[:, ::2] = np.searchsorted(kept, relations[:, ::2])
                batch.relation_mask[row] = np.arange(places.shape[1]) < len(relations)
                batch.relations[row] = 0
                batch.relations[row, : len(relations)] = relations

    def _fill_others(self, batch: Batch, regions: np.ndarray, images: list[int]) -> None:
        """Each array at once: `collate` would hold the GIL for five times as long."""
        arrays, extras = self.dataset.arrays, self.dataset.schema.extras
        places = arrays["region_spans"][images, :1] + regions
        is_real = batch.region_mask[: len(images)]
        names = [name for name in self.fields if name not in ("features", "relations")]
        for name in names + ["concept_scores"] * ("concepts" in names):
            per_region = extras[name].per_region if name in extras else name in ("boxes", "labels")
            stored = arrays[array_name(name, per_region) if name in extras else name]
            target = (batch.extras[name] if name in extras else getattr(batch, name))[: len(images)]
            if per_region:
                target[is_real] = stored[places[is_real]]
            else:
                target[...] = stored[images]
        if CUES in batch.extras:
            put_cues(batch, [self.dataset.cues[image] for image in images])

    def _targets(self, images: list[int], chosen: np.ndarray, shape: Shape) -> np.ndarray:
        targets = self.dataset.padded_tokens(images, chosen, shape.captions[1])
        lengths = (targets != PAD).sum(axis=-1, keepdims=True)
        # A cut caption gets no end token, or the model would learn to stop mid-phrase.
        targets[..., self.max_words :] = PAD
        targets[(np.arange(targets.shape[-1]) == lengths) & (lengths > 0)] = END
        return np.where(targets < self.dataset.schema.vocabulary.size, targets, UNKNOWN)


def _some_regions(ranks: np.ndarray, relations: np.ndarray, count: int) -> np.ndarray:
    """The first, then those that are in a relation, then others, by their random `ranks`."""
    ranks[relations[:, ::2]] -= 1
    ranks[0] = -2
    return np.sort(ranks.argsort()[:count])
