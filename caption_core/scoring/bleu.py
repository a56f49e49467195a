"""BLEU (Papineni et al., 2002), with the closest reference's length, as COCO computes it."""

import functools

import numpy as np

from caption_core.cider.ngram_counts import ORDERS, Counts
from caption_core.scoring.metric import Metric

# The columns of an image's statistics.
_LENGTH, _REFERENCE_LENGTH, _MATCHED, _WRITTEN = 0, 1, 2, 2 + ORDERS


def bleu(candidates: Counts, references: Counts) -> list[Metric]:
    """BLEU-1 to BLEU-4. Each image has one candidate."""
    matched = np.zeros((ORDERS, len(candidates.image)))
    for n, (ours, theirs) in enumerate(zip(candidates.orders, references.orders, strict=True)):
        shared = ours[references.image].minimum(theirs)
        # An n-gram counts as often as it is shared with any one reference.
        for times in range(int(shared.max())):
            matched[n] += references.by_image(shared > times).sum(axis=1)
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
