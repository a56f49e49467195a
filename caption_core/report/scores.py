"""Each image's CIDEr."""

from collections.abc import Mapping

import jax
import numpy as np

from caption_core.scoring.cider import cider_d
from caption_core.scoring.ngram_table import NgramTable
from input_pipeline import Dataset
from input_pipeline.order import captioned_images, fill_references
from input_pipeline.text import tokenize


def cider_of_each(dataset: Dataset, split: str, captions: Mapping[int, str]) -> list[float | None]:
    """Words are weighed over the whole split, so a score is the same whichever images are shown."""
    scored = {index: tokenize(text) for index, text in captions.items() if dataset.captions(index)}
    if not scored:
        return [None] * len(captions)
    table = NgramTable.build(map(dataset.tokens, captioned_images(dataset, split)), end_token=False)
    # A second run may know words that this dataset lacks.
    vocabulary = dataset.schema.vocabulary.extended(w for words in scored.values() for w in words)
    ours = _padded([[np.array(vocabulary.encode(words))] for words in scored.values()])
    theirs = _padded([dataset.tokens(index) for index in scored])
    score, table = jax.jit(cider_d), jax.device_put(table)
    score_of = {
        index: score(ours[row, None], theirs[row, None], table).item()
        for row, index in enumerate(scored)
    }
    return [score_of.get(index) for index in captions]


def _padded(captions: list[list[np.ndarray]]) -> np.ndarray:
    longest = max(len(words) for of_image in captions for words in of_image)
    tokens = np.zeros((len(captions), max(map(len, captions)), longest), np.int32)
    fill_references(tokens, captions)
    return tokens
