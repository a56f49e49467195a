"""The n-grams of many captions, counted in sparse matrices, for BLEU and CIDEr on the host."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

ORDERS = 4

# By image, then by caption. A caption is its tokens, joined by spaces.
Captions = Sequence[Sequence[str]]


class Counts(NamedTuple):
    """One set of captions."""

    image: np.ndarray  # of each caption
    lengths: np.ndarray  # of each caption
    orders: list[csr_array]  # [captions, n-grams], for n from 1 to 4

    def by_image(self, values: csr_array) -> csr_array:
        """From [captions, n-grams] to [images, n-grams]: whether any caption has a value."""
        captions = np.arange(len(self.image))
        return csr_array((np.ones(len(captions)), (self.image, captions))) @ values > 0


def count_ngrams(*sets: Captions) -> list[Counts]:
    """Each set's counts, with one numbering of the n-grams for all."""
    captions = [caption for images in sets for of_image in images for caption in of_image]
    lengths = np.array([len(caption.split()) for caption in captions], np.int64)
    orders = _count(captions, lengths)
    counted, first = [], 0
    for images in sets:
        image = np.repeat(np.arange(len(images)), list(map(len, images)))
        rows = slice(first, first := first + len(image))
        counted.append(Counts(image, lengths[rows], [counts[rows] for counts in orders]))
    return counted


def _count(captions: Sequence[str], lengths: np.ndarray) -> list[csr_array]:
    number_of: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    tokens = itertools.chain.from_iterable(map(str.split, captions))
    words = np.fromiter(map(number_of.__getitem__, tokens), np.int64)
    caption = np.repeat(np.arange(len(captions)), lengths)
    stops = np.cumsum(lengths)[caption]
    starts, ngram, orders = np.arange(len(words)), words, []
    for shift in range(ORDERS):
        if shift:  # an n-gram is a shorter one and the next word
            fits = starts + shift < stops[starts]
            starts = starts[fits]
            pairs = ngram[fits] * len(number_of) + words[starts + shift]
            _, ngram = np.unique(pairs, return_inverse=True)
        shape = len(captions), ngram.max(initial=0) + 1
        orders.append(csr_array((np.ones(len(ngram)), (caption[starts], ngram)), shape))
    return orders
