"""Synthetic data of COCO's sizes, in memory."""

import numpy as np

from input_pipeline import Batch, Example, Schema, Vocabulary
from input_pipeline.batch import CONCEPTS_KEPT, Shape, collate
from input_pipeline.schema import INPUTS
from input_pipeline.vocabulary import END, SPECIAL_WORDS

WORDS, FEATURE_SIZE, CAPTIONS = 9487, 2048, 5
_REFERENCES = 100  # enough random words for an untrained model to earn some reward
_COUNTS = {"labels": 1600, "relations": 472, "scenes": 365, "concepts": 1000}

COCO_SCHEMA = Schema(
    Vocabulary((*SPECIAL_WORDS, *map(str, range(WORDS))), len(SPECIAL_WORDS) + WORDS),
    FEATURE_SIZE,
    dict.fromkeys(INPUTS, "synthetic"),
    {field: tuple(map(str, range(count))) for field, count in _COUNTS.items()},
)


def coco_batch(images: int, regions: int, relations: int, max_words: int) -> Batch:
    """It serves both stages. Captions have about COCO's lengths, and words Zipf's frequencies."""
    random = np.random.default_rng(0)
    examples = [
        Example(
            features=random.exponential(0.5, (regions, FEATURE_SIZE)),
            boxes=np.sort(random.random((regions, 2, 2)), axis=1).reshape(regions, 4),
            labels=random.integers(_COUNTS["labels"], size=regions),
            relations=random.integers(0, [regions, _COUNTS["relations"], regions], (relations, 3)),
            scenes=random.dirichlet(np.full(_COUNTS["scenes"], 0.01)),
            concepts=random.permutation(_COUNTS["concepts"])[:CONCEPTS_KEPT],
            concept_scores=np.linspace(1, 0, CONCEPTS_KEPT),
        )
        for _ in range(images)
    ]
    shape = Shape(regions, relations, (CAPTIONS, max_words + 1), (_REFERENCES, max_words))
    batch = collate(examples, range(images), shape, COCO_SCHEMA, list(INPUTS))
    for place in np.ndindex(images, CAPTIONS):
        length = min(8 + random.poisson(2.5), max_words)
        words = len(SPECIAL_WORDS) + random.zipf(1.3, length) % WORDS
        batch.captions[place][: length + 1] = [*words, END]
    batch.references[:] = len(SPECIAL_WORDS) + random.integers(WORDS, size=batch.references.shape)
    return batch
