"""A split's CIDEr from our own implementation, which training can use without pycocoevalcap."""

import jax
import numpy as np

from caption_core.scoring.cider import cider_d
from caption_core.scoring.ngram_table import NgramTable
from input_pipeline import Dataset
from input_pipeline.order import captioned_images, fill_references

_IMAGES_AT_ONCE = 64


class SplitCider:
    """Scores captions of a split's captioned images, with that split's document frequencies."""

    def __init__(self, dataset: Dataset, split: str) -> None:
        self.images = captioned_images(dataset, split)
        captions = [dataset.tokens(index) for index in self.images]
        self._table = NgramTable.build(captions, end_token=False)
        longest = max(len(words) for of_image in captions for words in of_image)
        self._references = np.zeros((len(captions), max(map(len, captions)), longest), np.int32)
        fill_references(self._references, captions)

    def __call__(self, tokens: np.ndarray) -> float:
        """`tokens` is [images, T]."""
        scores = _score_each(tokens, self._references, self._table)
        return float(np.asarray(scores).mean(dtype=np.float64))


@jax.jit
def _score_each(tokens: jax.Array, references: jax.Array, table: NgramTable) -> jax.Array:
    def score(image: tuple[jax.Array, jax.Array]) -> jax.Array:
        return cider_d(image[0][None, None], image[1][None], table)

    return jax.lax.map(score, (tokens, references), batch_size=_IMAGES_AT_ONCE)
