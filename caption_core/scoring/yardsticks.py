"""Two scores to hold a model against: a lookup that it should beat, and the annotators' own."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from caption_core.scoring.coco import heading, points
from caption_core.scoring.measuring import CaptionRows, measure
from caption_core.scoring.metric import Metric, Metrics
from caption_core.scoring.references import References
from caption_core.scoring.scores import ANNOTATOR, NEAREST, Scores
from caption_core.scoring.tables import ScoreTable
from input_pipeline import Dataset
from input_pipeline.data.order import captioned_images

NO_ANNOTATOR = "No annotator's score: it needs images with two or more references."
_MOST_TURNS = 5  # of an image's captions, so that a set with 40 takes no longer
_IMAGES_AT_ONCE = 1024


class Yardsticks(NamedTuple):
    nearest: Metrics
    # Against all of an image's references but one, which is the annotator's caption. None where
    # too few images have a second reference.
    beside_annotator: Scores | None
    has_facts: bool = False  # which take the place of the nearest image's own

    def document(self) -> dict[str, Any]:
        """For one system, on pycocoevalcap's scale."""
        fewer: dict[str, Any] | None = None
        if self.beside_annotator:
            (model,), (annotator,) = self.beside_annotator.rows.values()
            fewer = {"images": len(model["CIDEr"].statistics)}
            fewer |= {"annotator": _scores(annotator), "model": _scores(model)}
        return {"nearest_training_image": _scores(self.nearest), "one_reference_fewer": fewer}

    def __str__(self) -> str:
        nearest, fewer = self.document().values()
        facts = " with the right facts put in" * self.has_facts
        title = f"The captions of the nearest training image{facts}, which a model should beat:"
        text = _table(title, {"Score": nearest})
        if not fewer:
            return f"{text}{NO_ANNOTATOR}\n"
        title = "This model and one annotator, both against the other references of {:,} images:"
        columns = {"Score": fewer["model"], ANNOTATOR: fewer["annotator"]}
        return text + _table(title.format(fewer["images"]), columns)


def measure_yardsticks(
    rows: CaptionRows,
    references: References,
    dataset: Dataset,
    training: Dataset,
    official: bool = False,
) -> Yardsticks:
    """Both yardsticks of a split.

    Args:
      rows: The models' captions. They are scored again beside the annotator, since one
        reference fewer lowers most scores.
      references: The captioned images of a split of `dataset`.
      dataset: Holds the features of those images.
      training: The dataset whose training images are looked up.
      official: Whether to use Java's tokenizer, and add METEOR and SPICE.
    """
    index_of = {image: index for index, image in enumerate(dataset.ids)}
    images = np.array([index_of[image.id] for image in references.images])
    nearest, fill = nearest_training_images(dataset, images, training), training.schema.facts.fill
    choices = [
        [fill(text, dataset.facts[image]) for text in training.marked(n)]
        for image, n in zip(images, nearest, strict=True)
    ]
    counts = _counts(choices)
    turns = [_at_turn(choices, turn) for turn in range(counts.max())]
    measured = measure({NEAREST: turns}, references, official, warn=False).rows[NEAREST]
    annotator = hold_one_out(rows, references, official)
    return Yardsticks(_mean_over_turns(measured, counts), annotator, bool(training.schema.facts))


def nearest_training_images(dataset: Dataset, images: np.ndarray, training: Dataset) -> np.ndarray:
    """For each image, the captioned training image with the closest mean feature, by cosine.

    The training set is read once, in blocks. A training image is never its own neighbour.
    """
    candidates, queries = captioned_images(training, "train"), _directions(dataset, images)
    nearest, best = np.full(len(images), candidates[0]), np.full(len(images), -np.inf)
    for start in range(0, len(candidates), _IMAGES_AT_ONCE):
        block = candidates[start : start + _IMAGES_AT_ONCE]
        cosines = queries @ _directions(training, block).T
        if dataset.fingerprint == training.fingerprint:
            cosines[images[:, None] == block] = -np.inf
        closest = cosines.max(axis=1)
        nearest = np.where(closest > best, block[cosines.argmax(axis=1)], nearest)
        best = np.maximum(best, closest)
    return nearest


def hold_one_out(rows: CaptionRows, references: References, official: bool) -> Scores | None:
    """Each reference in turn, and each system, against the image's other references."""
    kept = [n for n, captions in enumerate(references.captions) if len(captions) > 1]
    if len(kept) < 2:
        return None
    rows = {label: [[each[n] for n in kept] for each in seeds] for label, seeds in rows.items()}
    images = [references.images[n] for n in kept]
    choices = [image.captions for image in images]
    counts, turns = _counts(choices), []
    for turn in range(counts.max()):
        others = [dataclasses.replace(i, captions=_without(i.captions, turn)) for i in images]
        rivals = {**rows, ANNOTATOR: [_at_turn(choices, turn)]}
        fewer = dataclasses.replace(references, images=others)
        turns.append(measure(rivals, fewer, official, warn=False).rows)
    by_seed = {label: zip(*(turn[label] for turn in turns), strict=True) for label in turns[0]}
    return Scores({k: [_mean_over_turns(s, counts) for s in row] for k, row in by_seed.items()}, {})


def _directions(dataset: Dataset, images: np.ndarray) -> np.ndarray:
    """[images, F]: the mean of each image's region features, scaled to a length of 1."""
    sums = np.stack([each.features.sum(axis=0, dtype=np.float32) for each in dataset.read(images)])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)


def _counts(choices: Sequence[Sequence[str]]) -> np.ndarray:
    return np.minimum([len(captions) for captions in choices], _MOST_TURNS)


def _at_turn(choices: Sequence[Sequence[str]], turn: int) -> list[str]:
    """An image that has run out of captions starts again, so that CIDEr's corpus stays whole."""
    return [captions[turn % len(captions)] for captions in choices]


def _without(captions: tuple[str, ...], turn: int) -> tuple[str, ...]:
    return tuple(text for n, text in enumerate(captions) if n != turn % len(captions))


def _mean_over_turns(turns: Sequence[Metrics], counts: np.ndarray) -> Metrics:
    """Each image's statistics, averaged over its first `counts` turns."""
    weights = (np.arange(len(turns))[:, None] < counts) / counts  # [turns, images]
    return {
        key: Metric(
            np.einsum("ti,tik->ik", weights, [turn[key].statistics for turn in turns]),
            metric.formula,
        )
        for key, metric in turns[0].items()
        if all(key in turn for turn in turns)
    }


def _scores(metrics: Metrics) -> dict[str, float]:
    return {key: metric.score for key, metric in metrics.items()}


def _table(title: str, columns: dict[str, dict[str, float]]) -> str:
    keys = columns["Score"]
    lines = [[heading(key), *(points(each[key]) for each in columns.values())] for key in keys]
    return str(ScoreTable(title, [["", *columns], *lines]))
