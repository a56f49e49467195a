"""ROUGE-L (Lin, 2004), as COCO computes it."""

from collections.abc import Mapping, Sequence

_BETA = 1.2


def rouge_l(caption: str, references: Sequence[str]) -> float:
    """(1 + β²) P R / (R + β² P), of tokenized captions.

    P and R are the longest common subsequence as a share of the caption and of the reference,
    each at its best over the references.
    """
    words = caption.split(" ")
    places: dict[str, int] = {}
    for place, word in enumerate(words):
        places[word] = places.get(word, 0) | 1 << place
    precision = recall = 0.0
    for reference in references:
        theirs = reference.split(" ")
        common = _common_length(places, len(words), theirs)
        precision, recall = max(precision, common / len(words)), max(recall, common / len(theirs))
    return precision and (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)


def _common_length(places: Mapping[str, int], length: int, other: Sequence[str]) -> int:
    """The length of the longest common subsequence (Crochemore et al., 2001).

    `places` has a bit for each place of a word in the caption. A row of the usual table is one
    integer, with a 0 bit wherever the row steps up.
    """
    row = full = (1 << length) - 1
    for bits in filter(None, map(places.get, other)):
        matches = row & bits
        row = (row + matches) | (row - matches)
    return length - (row & full).bit_count()
