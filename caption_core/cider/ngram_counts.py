"""The n-grams of many captions, counted in NumPy arrays, for BLEU and CIDEr on the host."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

ORDERS = 4
_NGRAM_BITS = 32

# By image, then by caption. A caption is its tokens, joined by spaces.
Captions = Sequence[Sequence[str]]


class Ngrams(NamedTuple):
    """A row for each distinct n-gram of each caption, for one n, sorted by caption and n-gram."""

    image: np.ndarray
    caption: np.ndarray
    ngram: np.ndarray  # a number, which is the same in all sets that were counted together
    occurrences: np.ndarray

    @property
    def keys(self) -> np.ndarray:
        """One number for each pair of image and n-gram."""
        return _pair(self.image, self.ngram)


class Counts(NamedTuple):
    """One set of captions."""

    images: int
    image: np.ndarray  # of each caption
    lengths: np.ndarray  # of each caption
    orders: list[Ngrams]  # for n from 1 to 4


def count_ngrams(*sets: Captions) -> list[Counts]:
    """Each set's counts, with one numbering of the n-grams for all."""
    captions = [caption for images in sets for of_image in images for caption in of_image]
    lengths = np.array([len(caption.split()) for caption in captions], np.int64)
    orders = _count(captions, lengths)
    counted, first = [], 0
    for images in sets:
        image = np.repeat(np.arange(len(images), dtype=np.int32), list(map(len, images)))
        last, own = first + len(image), []
        for caption, ngram, occurrences in orders:
            rows = slice(*np.searchsorted(caption, [first, last]))
            place = caption[rows] - first
            own.append(Ngrams(image[place], place, ngram[rows], occurrences[rows]))
        counted.append(Counts(len(images), image, lengths[first:last], own))
        first = last
    return counted


def shared_rows(candidates: Ngrams, references: Ngrams) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each that have the same image and n-gram. Each image has one candidate."""
    ours, theirs = np.append(candidates.keys, np.iinfo(np.int64).max), references.keys
    nearest = np.searchsorted(ours, theirs)
    found = np.flatnonzero(ours[nearest] == theirs)
    return nearest[found], found


def _count(captions: Sequence[str], lengths: np.ndarray) -> list[list[np.ndarray]]:
    """For each n, columns of caption, n-gram and occurrences."""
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
            _, ngram = np.unique(_pair(ngram[fits], words[starts + shift]), return_inverse=True)
        rows, occurrences = np.unique(_pair(caption[starts], ngram), return_counts=True)
        columns = *np.divmod(rows, 1 << _NGRAM_BITS), occurrences
        orders.append([column.astype(np.int32) for column in columns])
    return orders


def _pair(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) << _NGRAM_BITS | second
