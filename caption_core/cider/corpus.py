"""From captions as text to their CIDEr-D, for scoring, validation and the report alike.

`cider_d.py` gives the formula, and computes the same on the device, for the reward.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from caption_core.cider.ngram_counts import ORDERS, Counts, count_ngrams
from input_pipeline import Dataset
from input_pipeline.data.order import captioned_images
from input_pipeline.text.tokenizer import Tokenizer

_SIGMA = 6.0


def tokenized(captions: Sequence[str], tokenizer: Tokenizer) -> list[str]:
    """Each caption's scored tokens, joined by spaces."""
    split = tokenizer.for_scoring.split
    return [" ".join(split(caption)) for caption in captions]


def cider(candidates: Counts, references: Counts, corpus: Counts) -> np.ndarray:
    """Each image's CIDEr-D. It has one candidate. `corpus` gives the document frequencies."""
    image = references.image
    similarity = np.zeros(len(image))  # of each reference to its image's candidate
    for ours, theirs, known in zip(
        candidates.orders, references.orders, corpus.orders, strict=True
    ):
        holders = corpus.by_image(known)
        squared_idf = np.log(holders.shape[0] / np.maximum(holders.sum(axis=0), 1)) ** 2
        norms = np.sqrt((ours**2 @ squared_idf)[image] * (theirs**2 @ squared_idf))
        overlap = (ours[image].minimum(theirs) * theirs) @ squared_idf
        similarity += overlap / np.where(norms > 0, norms, 1) / ORDERS
    difference = candidates.lengths[image] - references.lengths
    similarity *= np.exp(-(difference**2) / (2 * _SIGMA**2))
    return 10 * np.bincount(image, similarity) / np.bincount(image)


class SplitCider:
    """Scores captions of a split's images, with the document frequencies of the whole split."""

    def __init__(self, dataset: Dataset, split: str) -> None:
        self.images: list[int] = captioned_images(dataset, split).tolist()
        self._tokenizer = dataset.schema.vocabulary.tokenizer
        self._references = {i: tokenized(dataset.captions(i), self._tokenizer) for i in self.images}

    def each(self, captions: Mapping[int, str]) -> list[float]:
        """Each caption's score. The keys are dataset indices, of images that have references."""
        ours = [tokenized([caption], self._tokenizer) for caption in captions.values()]
        theirs = [self._references[index] for index in captions]
        return cider(*count_ngrams(ours, theirs, list(self._references.values()))).tolist()

    def mean(self, captions: Sequence[str]) -> float:
        """The split's score, from one caption for each of `images`."""
        return float(np.mean(self.each(dict(zip(self.images, captions, strict=True)))))
