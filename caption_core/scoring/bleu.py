"""BLEU (Papineni et al., 2002), with the closest reference's length, as COCO computes it."""

import functools

import numpy as np

from caption_core.cider.ngram_counts import ORDERS, Counts, shared_rows
from caption_core.scoring.metric import Metric

# The columns of an image's statistics.
_LENGTH, _REFERENCE_LENGTH, _MATCHED, _WRITTEN = 0, 1, 2, 2 + ORDERS


def bleu(candidates: Counts, references: Counts) -> list[Metric]:
    """BLEU-1 to BLEU-4. Each image has one candidate."""
    matched = []
    for ours, theirs in zip(candidates.orders, references.orders, strict=True):
        our_rows, their_rows = shared_rows(ours, theirs)
        most = np.zeros_like(ours.occurrences)  # in any one reference
        np.maximum.at(most, our_rows, theirs.occurrences[their_rows])
        clipped = np.minimum(ours.occurrences, most)
        matched.append(np.bincount(ours.image, clipped, candidates.images))
    lengths = candidates.lengths
    written = [np.maximum(lengths - shift, 0) for shift in range(ORDERS)]
    statistics = np.stack([lengths, _closest(lengths, references), *matched, *written], axis=1)
    return [Metric(statistics, functools.partial(_score, n + 1)) for n in range(ORDERS)]


def _closest(lengths: np.ndarray, references: Counts) -> np.ndarray:
    """For each image, the length of the reference that is closest. Of two, the shorter wins."""
    gaps = np.abs(references.lengths - lengths[references.image])
    ranked = np.lexsort((references.lengths, gaps, references.image))
    return references.lengths[ranked[np.searchsorted(references.image, range(len(lengths)))]]


def _score(order: int, sums: np.ndarray) -> np.ndarray:
    """The geometric mean of the n-gram precisions, times the brevity penalty."""

    def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return (above + 1e-15) / (below + 1e-9)  # pycocoevalcap's guards against 0

    matched, written = (sums[..., first : first + order] for first in (_MATCHED, _WRITTEN))
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio(sums[..., _LENGTH], sums[..., _REFERENCE_LENGTH])))
    return ratio(matched, written).prod(axis=-1) ** (1 / order) * brevity
