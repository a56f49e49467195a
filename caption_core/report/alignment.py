"""Which words of two captions correspond."""

import difflib
from collections.abc import Sequence


def align(words: Sequence[str], others: Sequence[str]) -> list[tuple[int, bool]]:
    """For each of `words`, its counterpart's position in `others`, and whether it differs."""
    # Left to itself, difflib starts from the longest match, which may lie past a shared opening.
    differing = (n for n, (a, b) in enumerate(zip(words, others, strict=False)) if a != b)
    opening = next(differing, min(len(words), len(others)))
    pairs = [(n, False) for n in range(opening)]
    rest = difflib.SequenceMatcher(a=words[opening:], b=others[opening:], autojunk=False)
    for kind, start, stop, first, last in rest.get_opcodes():
        limit = min(opening + max(first, last - 1), len(others) - 1)
        pairs += [(min(opening + first + n, limit), kind != "equal") for n in range(stop - start)]
    return pairs
