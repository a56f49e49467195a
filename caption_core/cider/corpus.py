"""From captions as text to their CIDEr-D, for scoring, validation and the report alike.

`cider_d.py` gives the formula, and computes the same on the device, for the reward.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from caption_core.cider.ngram_counts import (
    ORDERS,
    Captions,
    Counts,
    Ngrams,
    count_ngrams,
    shared_rows,
)
from input_pipeline import Dataset
from input_pipeline.data.order import captioned_images
from input_pipeline.text.tokenizer import Tokenizer

_SIGMA = 6.0


def tokenized(captions: Sequence[str], tokenizer: Tokenizer) -> list[str]:
    """Each caption's scored tokens, joined by spaces."""
    split = tokenizer.for_scoring.split
    return [" ".join(split(caption)) for caption in captions]


def cider_scores(
    captions: Sequence[str], references: Captions, idf_references: Captions | None = None
) -> np.ndarray:
    """Each tokenized caption's CIDEr-D against its image's tokenized references.

    Document frequencies are those of `idf_references`, or else of `references`.
    """
    ours, theirs, other = count_ngrams([[c] for c in captions], references, idf_references or [])
    return cider_of_counts(ours, theirs, inverse_frequencies(other if other.images else theirs))


def inverse_frequencies(corpus: Counts) -> list[np.ndarray]:
    """For each n, by n-gram: ln(images / images that have it). The last is for any later n-gram."""
    weights = []
    for ngrams in corpus.orders:
        keys = np.sort(ngrams.keys)
        once_an_image = keys[np.diff(keys, prepend=-1) != 0].astype(np.uint32)  # the n-gram's bits
        frequency = np.append(np.bincount(once_an_image), 0)
        weights.append(np.log(corpus.images / np.maximum(frequency, 1)))
    return weights


def cider_of_counts(candidates: Counts, references: Counts, idf: list[np.ndarray]) -> np.ndarray:
    """Each image's CIDEr-D. It has one candidate."""
    image, count = references.image, len(references.image)
    similarity = np.zeros(count)  # of each reference to its image's candidate
    for ours, theirs, weights in zip(candidates.orders, references.orders, idf, strict=True):
        our_values, our_norms = _tf_idf(ours, weights, candidates.images)
        their_values, their_norms = _tf_idf(theirs, weights, count)
        our_rows, their_rows = shared_rows(ours, theirs)
        shared = their_values[their_rows]
        clipped = np.minimum(our_values[our_rows], shared) * shared
        norms = our_norms[image] * their_norms
        overlap = np.bincount(theirs.caption[their_rows], clipped, count)
        similarity += overlap / np.where(norms > 0, norms, 1) / ORDERS
    difference = candidates.lengths[image] - references.lengths
    similarity *= np.exp(-(difference**2) / (2 * _SIGMA**2))
    return 10 * np.bincount(image, similarity) / np.bincount(image)


def _tf_idf(ngrams: Ngrams, idf: np.ndarray, captions: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight, and each caption's norm."""
    values = ngrams.occurrences * idf.take(ngrams.ngram, mode="clip")
    return values, np.sqrt(np.bincount(ngrams.caption, values**2, captions))


class SplitCider:
    """Scores captions of a split's images, with the document frequencies of the whole split."""

    def __init__(self, dataset: Dataset, split: str) -> None:
        self.images: list[int] = captioned_images(dataset, split).tolist()
        self._tokenizer = dataset.schema.vocabulary.tokenizer
        self._references = {i: tokenized(dataset.captions(i), self._tokenizer) for i in self.images}

    def each(self, captions: Mapping[int, str]) -> list[float]:
        """Each caption's score. The keys are dataset indices, of images that have references."""
        return cider_scores(
            tokenized(list(captions.values()), self._tokenizer),
            [self._references[index] for index in captions],
            list(self._references.values()),
        ).tolist()

    def mean(self, captions: Sequence[str]) -> float:
        """The split's score, from one caption for each of `images`."""
        return float(np.mean(self.each(dict(zip(self.images, captions, strict=True)))))
