"""Two scores to hold a model against: a lookup that it should beat, and the annotators' own."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from caption_core.scoring.coco import points, score_table
from caption_core.scoring.measuring import measure
from caption_core.scoring.metric import Metric
from caption_core.scoring.references import References
from input_pipeline import Dataset
from input_pipeline.data.order import captioned_images

NEAREST, ANNOTATOR = "Nearest training image", "One annotator"
_MOST_TURNS = 5  # of an image's captions, so that a set with 40 takes no longer
_IMAGES_AT_ONCE = 1024

Metrics = dict[str, Metric]  # by pycocoevalcap's keys


class HeldOut(NamedTuple):
    """Scores against all of an image's references but one, which is the annotator's caption."""

    references: References  # of the images that have two or more
    annotator: Metrics
    systems: list[Metrics]


class Yardsticks(NamedTuple):
    nearest: Metrics
    held_out: HeldOut | None  # None where too few images have a second reference

    def document(self) -> dict[str, Any]:
        """For one system, on pycocoevalcap's scale."""
        held_out = self.held_out and {
            "images": len(self.held_out.references.images),
            "annotator": _scores(self.held_out.annotator),
            "model": _scores(self.held_out.systems[0]),
        }
        return {"nearest_training_image": _scores(self.nearest), "one_reference_fewer": held_out}

    def __str__(self) -> str:
        nearest = score_table(_scores(self.nearest))
        text = f"The captions of the nearest training image, which a model should beat:\n{nearest}"
        if not self.held_out:
            return f"{text}\nNo annotator's score: it needs images with two or more references."
        references, annotator, (model,) = self.held_out
        column = (ANNOTATOR, {key: points(score) for key, score in _scores(annotator).items()})
        return (
            f"{text}\nThis model and one annotator, both against the other references of "
            f"{len(references.images):,} images:\n{score_table(_scores(model), [column])}"
        )


def measure_yardsticks(
    systems: Sequence[Sequence[str]],
    references: References,
    dataset: Dataset,
    training: Dataset,
    official: bool = False,
) -> Yardsticks:
    """Both yardsticks of a split.

    Args:
      systems: The models' captions, one for each of the references' images. They are scored
        again beside the annotator, since one reference fewer lowers most scores.
      references: The captioned images of a split of `dataset`.
      dataset: Holds the features of those images.
      training: The dataset whose training images are looked up.
      official: Whether to use Java's tokenizer, and add METEOR and SPICE.
    """
    index_of = {image: index for index, image in enumerate(dataset.ids)}
    images = np.array([index_of[image.id] for image in references.images])
    choices = [training.captions(n) for n in nearest_training_images(dataset, images, training)]
    counts = _counts(choices)
    turns = [_at_turn(choices, turn) for turn in range(counts.max())]
    nearest = _mean_over_turns(measure(turns, references, official, warn=False).systems, counts)
    return Yardsticks(nearest, hold_one_out(systems, references, official))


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


def hold_one_out(
    systems: Sequence[Sequence[str]], references: References, official: bool = False
) -> HeldOut | None:
    """Each reference in turn, and each system, against the image's other references."""
    kept = [n for n, captions in enumerate(references.captions) if len(captions) > 1]
    if len(kept) < 2:
        return None
    references = dataclasses.replace(references, images=[references.images[n] for n in kept])
    systems = [[captions[n] for n in kept] for captions in systems]
    counts, turns = _counts(references.captions), []
    for turn in range(counts.max()):
        others = [
            dataclasses.replace(image, captions=_without(image.captions, turn))
            for image in references.images
        ]
        rivals = [_at_turn(references.captions, turn), *systems]
        fewer = dataclasses.replace(references, images=others)
        turns.append(measure(rivals, fewer, official, warn=False).systems)
    annotator, *models = (_mean_over_turns(each, counts) for each in zip(*turns, strict=True))
    return HeldOut(references, annotator, models)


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
