"""What a user knows of a photo, such as its brand, and the slots that stand for that in a caption.

A model learns from captions in which each fact has made way for its column's slot, and the slots
that it writes are filled in again. So it can write a value that it never saw, and invents none.
"""

import dataclasses
import string
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import regex

from input_pipeline.text.function_words import FUNCTION_WORDS
from input_pipeline.text.tokenizer import UNSPACED_LETTER

Facts: TypeAlias = Mapping[str, str]  # by column; one that is missing has no entry
MOST_COLUMNS, MOST_CHARACTERS = 16, 1000

_LETTER = rf"(?!{UNSPACED_LETTER})[\p{{L}}\p{{M}}\p{{N}}]"
# Letters alone, which every tokenizer keeps as one word. The last is the column's.
_STEM = "xfact"
SLOT = regex.compile(f"(?i){_STEM}([a-p])(?!(?!{_STEM}){_LETTER})")
_NAMED = regex.compile(r"\{(\w[\w .-]*)\}")
_APOSTROPHE = "['\u2019]"
# Inside a word, a number such as 2.5, or "Men's".
_NO_EDGE = rf"(?<={_LETTER}){_LETTER}|(?<=\d)[.,]\d|(?<=\d[.,])\d|(?<=\w{_APOSTROPHE})s\b"
_CASES: dict[str, Callable[[str], str]] = {
    "given": str,
    "title": lambda text: regex.sub(rf"(?<={_APOSTROPHE})S\b", "s", text.title()),
    "lower": str.lower,
    "upper": str.upper,
}
# Where a fact is missing, so are the words and marks that only served it.
_HOLE, _DASHES = "\0", r",:;|\u2013\u2014-"
_PREPOSITION = r"\b(?:at|by|for|from|in|near|of|on|with)\s"
_AROUND_HOLE = regex.compile(
    rf"(?i){_PREPOSITION}+{_HOLE}(?=\s*(?:$|{_PREPOSITION}|(?!{_APOSTROPHE})[\p{{P}}{_HOLE}]))"
    rf"|{_HOLE}\s?{_APOSTROPHE}s\b"
)
_LEFT_OVER = regex.compile(
    rf"^[\s{_HOLE}]*{_HOLE}[\s{_DASHES}]*"
    rf"|[\s{_DASHES}]*{_HOLE}(?=[\s{_HOLE}]*(?:[.!?){_DASHES}]|$))|{_HOLE}"
)


@dataclasses.dataclass(frozen=True)
class FactColumns:
    """
    Attributes:
      names: As the user gave them.
      cases: For each, the letter case that the captions put its values in, most often "given".
    """

    names: Sequence[str] = ()
    cases: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.names)

    @classmethod
    def learn(cls, names: Sequence[str], captions: Sequence[tuple[str, Facts]]) -> "FactColumns":
        def case_of(name: str) -> str:
            found = [
                (facts[name], at)
                for caption, facts in captions
                if name in facts and (at := _pattern([facts[name]]).search(caption))
            ]
            return max(
                _CASES, key=lambda c: sum(_cased(x, c, not at.start()) == at[0] for x, at in found)
            )

        return cls(tuple(names), tuple(map(case_of, names)))

    def mark(self, caption: str, facts: Facts) -> str:
        """With a slot wherever a fact stands whole."""
        known = [n for n, name in enumerate(self.names) if name in facts]
        known.sort(key=lambda n: -len(facts[self.names[n]]))  # "New York" goes before "York"

        def slot(found: regex.Match[str]) -> str:
            text = _STEM + string.ascii_lowercase[known[(found.lastindex or 0) - 1]]
            return text.capitalize() if found[0][0].isupper() else text

        values = [facts[self.names[n]] for n in known]
        return (
            _pattern(values).sub(slot, unicodedata.normalize("NFC", caption)) if known else caption
        )

    def fill(self, caption: str, facts: Facts) -> str:
        text = SLOT.sub(lambda found: self._value(found, facts) or _HOLE, caption)
        if _HOLE not in text:
            return text
        text = _closed_up(text)
        return text[:1].upper() + text[1:] if caption[0].isupper() and text[:2].islower() else text

    def named(self, text: str) -> str:
        """With each slot shown as its {column}."""
        return self.fill(text, {name: f"{{{name}}}" for name in self.names})

    def fill_parts(self, parts: Sequence[str], caption: str, facts: Facts) -> Iterator[str]:
        """What becomes of each of a `caption`'s `parts`. A fact goes with the last of its slot."""
        filled, slots, end, done = self.fill(caption, facts), list(SLOT.finditer(caption)), 0, 0
        for part in parts:
            start, text = caption.find(part, end), ""
            end = place = start + len(part)
            for found in reversed([s for s in slots if s.start() < end and s.end() > start]):
                value = self._value(found, facts) if found.end() <= end else ""
                text, place = value + caption[found.end() : place] + text, found.start()
            text = caption[start:place] + text
            found_at = filled.lower().find(text.lower(), done)
            is_next = found_at >= 0 and not any(map(str.isalnum, filled[done:found_at]))
            yield filled[found_at : (done := found_at + len(text))] if is_next else ""

    def _value(self, slot: regex.Match[str], facts: Facts) -> str:
        if (n := string.ascii_lowercase.index(slot[1].lower())) >= len(self.names):
            return "" if self.names else slot[0]
        return _cased(facts.get(self.names[n], ""), self.cases[n], slot[0][0].isupper())


NO_FACTS = FactColumns()


def named_in(prompt: str) -> list[str]:
    return _NAMED.findall(prompt)


def asked(prompt: str, facts: Facts, names: Collection[str]) -> str:
    """A line for each fact, and the prompt. Where that has one of {`names`}, it stands there."""
    named = set(named_in(prompt)).intersection(names)
    lines = [f"{name}: {value}\n" for name, value in facts.items() if name not in named]
    text = _NAMED.sub(lambda at: facts.get(at[1], _HOLE) if at[1] in named else at[0], prompt)
    return "".join(lines) + _closed_up(text)


def fact_text(value: object) -> str:
    """A value as one line, which is empty where it is missing. Raises ValueError."""
    if isinstance(value, list | tuple):
        value = ", ".join(filter(None, map(fact_text, value)))
    if value is None or value != value:  # NaN
        return ""
    if isinstance(value, bytes | Mapping | Exception):
        raise ValueError(f"{value!r:.40} is not text")
    if isinstance(value, float):  # as pandas has a year with gaps, and Parquet may have a price
        value = str(np.float32(value) if np.float32(value).item() == value else value)
        value = value.removesuffix(".0")
    text = " ".join(unicodedata.normalize("NFC", str(value)).replace(_HOLE, "").split())
    text = regex.sub(r"(?<=^\d{4}-\d\d-\d\d)[ T]00:00:00$|(?<=^[12]\d{3})\.0$", "", text)
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"it is past the limit of {MOST_CHARACTERS:,} characters")
    text.encode()  # half a surrogate pair cannot be stored
    return text


def _closed_up(text: str) -> str:
    if _HOLE not in text:
        return text
    text = _AROUND_HOLE.sub(_HOLE, text.replace(f"({_HOLE})", _HOLE))
    return regex.sub(" +", " ", _LEFT_OVER.sub("", text)).strip()


def _cased(value: str, case: str, has_capital: bool) -> str:
    """A spelling of its own, such as iPhone's, always stays."""
    if case == "given" or not (value.islower() or value.istitle() or value.isupper()):
        return value
    value = _CASES[case](value)
    return value[:1].upper() + value[1:] if has_capital else value


def _pattern(values: Iterable[str]) -> regex.Pattern[str]:
    """With a group for each value, in any letter case unless it could be taken for another word."""

    def group(value: str) -> str:
        text = regex.sub(_APOSTROPHE, _APOSTROPHE, regex.escape(value))
        if value.lower() in FUNCTION_WORDS and value.isascii():  # the grade A, or the state IN
            return f"(?<!^|[.!?] )({text})"
        return f"({text})" if len(value) <= 2 else f"((?i:{text}))"

    choices = "|".join(map(group, values))
    return regex.compile(rf"(?!(?i:{_NO_EDGE}))(?:{choices})(?!{_NO_EDGE})", cache_pattern=False)
