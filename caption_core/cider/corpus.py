"""From captions as text to their CIDEr-D, for validation, evaluation and the report alike."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from caption_core.cider.cider_d import cider_d
from caption_core.cider.ngram_table import NgramTable
from input_pipeline import Dataset
from input_pipeline.data.order import captioned_images, fill_references
from input_pipeline.text.tokenizer import tokenize

_IMAGES_AT_ONCE = 64
_LENGTH_UNIT = 16  # lengths are rounded up to this, so that calls share a compilation


class SplitCider:
    """Scores captions of a split's images, with the document frequencies of the whole split."""

    def __init__(self, dataset: Dataset, split: str) -> None:
        self._dataset = dataset
        self.images: list[int] = captioned_images(dataset, split).tolist()
        self._table = NgramTable.build(map(dataset.tokens, self.images), end_token=False)

    def each(self, captions: Mapping[int, str]) -> list[float]:
        """Each caption's score. The keys are dataset indices, of images that have references."""
        words = [tokenize(caption) for caption in captions.values()]
        # The captions may hold words that this dataset lacks.
        vocabulary = self._dataset.schema.vocabulary.extended(w for row in words for w in row)
        candidates = _padded([[np.array(vocabulary.encode(row))] for row in words])
        references = _padded([self._dataset.tokens(index) for index in captions])
        return _score_each(candidates, references, self._table).ravel().tolist()

    def mean(self, captions: Sequence[str]) -> float:
        """The split's score, from one caption for each of `images`."""
        return float(np.mean(self.each(dict(zip(self.images, captions, strict=True)))))


def _padded(captions: list[list[np.ndarray]]) -> np.ndarray:
    longest = max(1, *(len(words) for of_image in captions for words in of_image))
    length = -(-longest // _LENGTH_UNIT) * _LENGTH_UNIT
    tokens = np.zeros((len(captions), max(map(len, captions)), length), np.int32)
    fill_references(tokens, captions)
    return tokens


@jax.jit
def _score_each(candidates: jax.Array, references: jax.Array, table: NgramTable) -> jax.Array:
    def score(image: tuple[jax.Array, jax.Array]) -> jax.Array:
        return cider_d(image[0][None], image[1][None], table)

    return jax.lax.map(score, (candidates, references), batch_size=_IMAGES_AT_ONCE)
