"""Which words of two captions correspond."""

import difflib
from collections.abc import Sequence


def align(words: Sequence[str], others: Sequence[str]) -> list[tuple[int, bool]]:
    """For each of `words`, its counterpart's position in `others`, and whether it differs."""
    pairs = []
    for kind, start, stop, first, last in difflib.SequenceMatcher(a=words, b=others).get_opcodes():
        limit = min(max(first, last - 1), len(others) - 1)
        pairs += [(min(first + n, limit), kind != "equal") for n in range(stop - start)]
    return pairs
