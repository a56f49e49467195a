"""Which words name things, judged by where the captions put them."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence

from input_pipeline.text.function_words import ENGLISH_FUNCTION_WORDS

_DETERMINERS = frozenset(["a", "an", "the", "his", "her", "its", "their"])
# Only the word right after these counts, since a plural's verb does not show by its ending.
_NUMBERS = frozenset(["two", "three", "four", "five", "several", "some", "many"])
_LEAST_SHARE = 0.12  # of a word's uses
_ENGLISH = 0.2  # captions with a noun phrase, as a share, from which they count as English prose


def nouns_among(words: Sequence[str], captions: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Those that often end a noun phrase. In other languages, and in tags, that is all of them."""
    uses, as_head = collections.Counter[str](), collections.Counter[str]()
    has_phrase = []
    for caption in captions:
        lowered = [word.lower() for word in caption]
        heads = list(_heads(lowered))
        uses.update(lowered)
        as_head.update(heads)
        has_phrase.append(bool(heads))
    if sum(has_phrase) < _ENGLISH * len(has_phrase):
        return tuple(words)
    return tuple(w for w in words if as_head[w.lower()] >= _LEAST_SHARE * max(1, uses[w.lower()]))


def _heads(caption: Sequence[str]) -> Iterator[str]:
    """As "dog" and "grass" in "a brown dog running on the grass"."""
    opener = ""
    for word, following in itertools.pairwise([*caption, "."]):
        if word in ENGLISH_FUNCTION_WORDS or word in _NUMBERS:
            opener = word if word in _DETERMINERS or word in _NUMBERS else ""
        elif opener:
            ends = following in ENGLISH_FUNCTION_WORDS or not following[0].isalnum()
            is_verb = following.endswith(("ing", "s")) and not following.endswith("ss")
            # After "the" or "two", a word that ends in s may be the noun itself.
            is_sure = opener in ("a", "an") or following.endswith("ing")
            if (ends and following != "and") or (is_verb and is_sure):
                yield word
            if ends or is_verb or opener in _NUMBERS:
                opener = ""
