"""Synthetic data of COCO's sizes, in memory."""

from collections.abc import Callable

import numpy as np

from input_pipeline import Batch, Example, Schema, Vocabulary
from input_pipeline.data.batch import CONCEPTS_KEPT, Shape, collate
from input_pipeline.data.schema import INPUTS
from input_pipeline.text.vocabulary import END, SPECIAL_WORDS

WORDS, FEATURE_SIZE, CAPTIONS, TRAINING_IMAGES = 9487, 2048, 5, 114_000
_COUNTS = {"labels": 1600, "relations": 472, "scenes": 365, "concepts": 1000}
# How many of the 25,014 captions of COCO's val2017 have 7, 8, ... and 16 or more words.
_LENGTHS = np.repeat(range(7, 17), [210, 4039, 5559, 5347, 3805, 2493, 1457, 834, 464, 806])

Batches = Callable[[int, int], Batch]  # from a number of images and the most words in a caption

COCO_SCHEMA = Schema(
    Vocabulary((*SPECIAL_WORDS, *map(str, range(WORDS))), len(SPECIAL_WORDS) + WORDS),
    FEATURE_SIZE,
    dict.fromkeys(INPUTS, "synthetic"),
    {field: tuple(map(str, range(count))) for field, count in _COUNTS.items()},
)


def coco_captions(images: int, seed: int = 0) -> list[list[np.ndarray]]:
    """Five an image, as word ids, with the lengths of COCO's captions cut at 16 words.

    Each word is a Zipf-distributed successor of the one before it, so that n-grams recur.
    """
    random, count = np.random.default_rng(seed), images * CAPTIONS
    lengths = random.permutation(_LENGTHS[(2 * np.arange(count) + 1) * len(_LENGTHS) // count // 2])
    words = random.zipf(1.45, (count, _LENGTHS[-1])) % WORDS
    for position in range(1, words.shape[1]):
        words[:, position] = (words[:, position] + words[:, position - 1] % 7 * 5) % WORDS
    words = (words + len(SPECIAL_WORDS)).astype(np.int32)
    captions = [row[:length] for row, length in zip(words, lengths, strict=True)]
    return [captions[first : first + CAPTIONS] for first in range(0, count, CAPTIONS)]


def coco_example(
    random: np.random.Generator, regions: int, relations: int, width: int = FEATURE_SIZE
) -> Example:
    return Example(
        features=random.exponential(0.5, (regions, width)),
        boxes=np.sort(random.random((regions, 2, 2)), axis=1).reshape(regions, 4),
        labels=random.integers(_COUNTS["labels"], size=regions),
        relations=random.integers(0, [regions, _COUNTS["relations"], regions], (relations, 3)),
        scenes=random.dirichlet(np.full(_COUNTS["scenes"], 0.01)),
        concepts=random.permutation(_COUNTS["concepts"])[:CONCEPTS_KEPT],
        concept_scores=np.linspace(1, 0, CONCEPTS_KEPT),
    )


def coco_batch(images: int, regions: int, relations: int, max_words: int) -> Batch:
    """It serves both stages: an image's captions are its references too."""
    random = np.random.default_rng(0)
    captions = [[words[:max_words] for words in each] for each in coco_captions(images)]
    examples = [coco_example(random, regions, relations) for _ in range(images)]
    shape = Shape(regions, relations, (CAPTIONS, max_words + 1), (CAPTIONS, max_words))
    batch = collate(examples, range(images), shape, COCO_SCHEMA, list(INPUTS))
    fill_references(batch.references, captions)
    fill_references(batch.captions, [[np.r_[words, END] for words in each] for each in captions])
    return batch


def graphs_of(regions: int) -> Batches:
    """With as many relations."""
    return lambda images, max_words: coco_batch(images, regions, regions, max_words)


def fill_references(references: np.ndarray, captions: list[list[np.ndarray]]) -> None:
    for row, of_image in enumerate(captions):
        for slot, words in enumerate(of_image):
            references[row, slot, : len(words)] = words
