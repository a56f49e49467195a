"""Fits a relation classifier to labelled triplets, and measures it."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx, traverse_util
from tqdm import trange

from input_pipeline.readers.relation_annotations import Thing, Triplet
from input_pipeline.relations.classifier import RelationClassifier
from input_pipeline.relations.network import (
    UNKNOWN,
    Pairs,
    RelationNetwork,
    log_prior,
    pair_geometry,
)

Images = Sequence[Sequence[Triplet]]
_UNRELATED = -1  # in place of a predicate
_BATCH_SIZE = 256
_EPOCHS = 12
_MIN_STEPS = 300
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.1
_HIDDEN_LABELS = 0.15  # this share is hidden in training, which teaches the unknown label


class Accuracy(NamedTuple):
    """The share of triplets whose predicate is the first choice, given their labels and boxes."""

    prior: float
    classifier: float


def fit(images: Images, max_labels: int, max_predicates: int, seed: int) -> RelationClassifier:
    """Rarer labels become the unknown one, and triplets with rarer predicates are left out."""
    triplets = list(itertools.chain.from_iterable(images))
    labels = _commonest((end.label for t in triplets for end in (t.subject, t.object)), max_labels)
    predicates = _commonest((t.predicate for t in triplets), max_predicates)
    number_of = {name: number for number, name in enumerate(predicates)}
    related = [t for t in triplets if t.predicate in number_of]
    random = np.random.default_rng(seed)
    unrelated = [pair for image in images for pair in _unrelated_pairs(image, random)]
    pairs = _pairs([(t.subject, t.object) for t in related] + unrelated, labels)
    targets = np.array([number_of[t.predicate] for t in related] + [_UNRELATED] * len(unrelated))

    seen = np.column_stack([pairs.labels, targets])[: len(related)]
    tally = np.column_stack(np.unique(seen, axis=0, return_counts=True)).astype(np.int32)
    counts = RelationClassifier(labels, predicates, {"triplets": tally}).counts()
    weights = _train(pairs, targets, counts, random)
    return RelationClassifier(labels, predicates, {"triplets": tally, **weights})


def measure(model: RelationClassifier, images: Images, hide_labels: bool = False) -> Accuracy:
    """A predicate that the model lacks counts as a miss."""
    triplets = list(itertools.chain.from_iterable(images))
    pairs = _pairs([(t.subject, t.object) for t in triplets], () if hide_labels else model.labels)
    truth, names = np.array([t.predicate for t in triplets]), np.array(model.predicates)
    by_prior = jax.jit(log_prior)(model.counts(), pairs.labels).argmax(axis=1)
    guesses = (np.asarray(by_prior), model.classify(pairs)[0])
    return Accuracy(*(float((names[guess] == truth).mean()) for guess in guesses))


def _commonest(names: Iterable[str], limit: int) -> tuple[str, ...]:
    counts = collections.Counter(names)
    return tuple(sorted(counts, key=lambda name: (-counts[name], name))[:limit])


def _unrelated_pairs(
    image: Sequence[Triplet], random: np.random.Generator
) -> list[tuple[Thing, Thing]]:
    """Pairs of the image's objects that nobody related; about as many as there are triplets."""
    related = {(triplet.subject, triplet.object) for triplet in image}
    things = sorted(set(itertools.chain.from_iterable(related)))
    drawn = random.integers(len(things), size=(2 * len(image), 2)).tolist()
    pairs = dict.fromkeys((things[a], things[b]) for a, b in drawn if a != b)
    return [pair for pair in pairs if pair not in related][: len(image)]


def _pairs(ends: Sequence[tuple[Thing, Thing]], labels: Sequence[str]) -> Pairs:
    number_of = {name: number for number, name in enumerate(labels, 1)}
    numbers = [[number_of.get(thing.label, UNKNOWN) for thing in pair] for pair in ends]
    boxes = np.array([[thing.box for thing in pair] for pair in ends])
    return Pairs(np.array(numbers, np.int32), pair_geometry(boxes[:, 0], boxes[:, 1]))


def _train(
    pairs: Pairs, targets: np.ndarray, counts: np.ndarray, random: np.random.Generator
) -> dict[str, np.ndarray]:
    rngs = nnx.Rngs(int(random.integers(2**31)))
    outline, state = nnx.split(RelationNetwork(*counts.shape[1:], rngs=rngs))
    steps = max(_MIN_STEPS, _EPOCHS * len(targets) // _BATCH_SIZE)
    schedule = optax.linear_schedule(_LEARNING_RATE, 0, steps)
    optimizer = optax.adamw(schedule, weight_decay=_WEIGHT_DECAY)

    def loss(weights: Any, counts: jax.Array, pairs: Pairs, targets: jax.Array) -> jax.Array:
        truth = jax.nn.one_hot(targets, counts.shape[2])  # all zero where unrelated
        # A prior that had counted the triplet itself would look better than it is.
        prior = log_prior(counts, pairs.labels, left_out=truth)
        related, logits = nnx.merge(outline, weights)(pairs, prior)
        relatedness = optax.sigmoid_binary_cross_entropy(related, truth.sum(axis=1))
        return jnp.mean(relatedness + optax.softmax_cross_entropy(logits, truth))

    @jax.jit
    def update(weights: Any, moments: Any, *batch: Any) -> tuple:
        updates, moments = optimizer.update(jax.grad(loss)(weights, *batch), moments, weights)
        return optax.apply_updates(weights, updates), moments

    weights = nnx.to_pure_dict(state)
    moments, on_device = optimizer.init(weights), jax.device_put(counts)
    for _ in trange(steps, desc="relations", unit="step", disable=None):
        rows = random.integers(len(targets), size=_BATCH_SIZE)
        labels = pairs.labels[rows] * (random.random((_BATCH_SIZE, 2)) >= _HIDDEN_LABELS)
        batch = Pairs(labels, pairs.geometry[rows])
        weights, moments = update(weights, moments, on_device, batch, targets[rows])
    return traverse_util.flatten_dict(jax.device_get(weights), sep=".")
