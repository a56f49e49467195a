"""The captions in one cell, which may hold text, a list, records, or a list written as text."""

import ast
import contextlib
import json
import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import regex

from input_pipeline.readers.plain_text import as_text
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import ColumnNames
from input_pipeline.readers.tables.contents import is_true

# VizWiz's own tools leave such captions out.
_REASON_OF_FLAG = {"is_rejected": "rejected captions", "is_precanned": "canned captions"}
_WORDS = "sos|bos|eos|start|end|pad|cls|sep"
_IN_ANGLES = rf"<[/|]?(?:{_WORDS}|s|eoc|go|beg|stop|null|(?:start|end|begin)_?of_?text)\|?>"
_MARKERS = rf"(?:\s*+(?:{_IN_ANGLES}|\[(?:{_WORDS})\]|\b(?:start|end)seq(?:uence)?\b))++"
_LEADING = regex.compile(_MARKERS, regex.IGNORECASE)
_TRAILING = regex.compile(rf"{_MARKERS}[\s.]*", regex.IGNORECASE | regex.REVERSE)
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_QUOTE = "['\"\u2018\u2019\u201c\u201d]"
_OPENING = re.compile(rf"(?:array\()?[\[({{]\s*(?:(?:u|np\.str_\(|\{{\s*)?{_QUOTE}|\]$)")
# Unlike a caption that begins with a quotation in brackets, these can only be lists.
_SURELY_LIST = re.compile(rf"\[\s*\{{|\[.*{_QUOTE}\s*\]$|.*{_QUOTE},\s*{_QUOTE}", re.DOTALL)
_MAX_DEPTH = 4


class CaptionCells:
    """Reads the cells of one file.

    Attributes:
      inner_heads: For each set of keys that records inside cells have, those that are read.
    """

    def __init__(self, names: ColumnNames, report: ReadingReport) -> None:
        self._names, self._report = names, report
        self.inner_heads: dict[tuple[str, ...], tuple[str, ...]] = {}

    def is_flagged(self, record: Mapping[str, Any], image: object) -> bool:
        for flag, reason in _REASON_OF_FLAG.items():
            if flag in record and is_true(record[flag]):
                self._report.leave_out(reason, image)
                return True
        return False

    def captions(self, cell: Any, image: object, depth: int = 0) -> Iterator[str]:
        """Those that cannot be read are reported as bad rows of `image`."""
        inner: Sequence[Any]
        try:
            if isinstance(cell, str) and depth == 0:
                cell = _unpacked(cell.strip())
            if isinstance(cell, dict) and depth < _MAX_DEPTH:
                is_wanted = not self.is_flagged(cell, image)
                inner = [cell[head] for head in self._heads(cell, image)] if is_wanted else []
            elif isinstance(cell, list | tuple) and depth < _MAX_DEPTH:
                inner = _items(cell)
            else:
                is_missing = cell is None or (isinstance(cell, float) and math.isnan(cell))
                yield "" if is_missing else self._without_markers(as_text(cell))
                return
        except ValueError as error:
            self._report.bad_row(f"{image}: {error}. Mend that caption.")
            return
        for item in inner:
            yield from self.captions(item, image, depth + 1)

    def _heads(self, record: dict[str, Any], image: object) -> tuple[str, ...]:
        keys = tuple(record)
        if not self.inner_heads.get(keys):
            values = {str(key): [value] for key, value in record.items()}
            self.inner_heads[keys] = self._names.caption_heads(values, image)
        if not self.inner_heads[keys]:
            raise ValueError(
                f"{record!r:.80} has no known key for a caption, which "
                f"{self._names.caption_flag} can name"
            )
        return self.inner_heads[keys]

    def _without_markers(self, caption: str) -> str:
        start = leading.end() if (leading := _LEADING.match(caption)) else 0
        stop = trailing.start() if (trailing := _TRAILING.match(caption, start)) else len(caption)
        if leading or trailing:
            self._report.count("captions whose start or end markers were dropped")
        return caption[start:stop].strip()


def _items(cell: Sequence[Any]) -> Sequence[Any]:
    """A list holds captions, or one caption's tokens, or a chat whose answer is the caption."""
    first = cell[0] if cell else None
    if isinstance(first, dict) and first.keys() in ({"from", "value"}, {"role", "content"}):
        turns = [turn for turn in cell if isinstance(turn, dict)]
        answers = [t for t in turns if t.get("from", t.get("role")) in ("gpt", "assistant")]
        if len(answers) != 1:
            raise ValueError(f"its chat has {len(answers)} answers, not one caption")
        return [answers[0].get("value", answers[0].get("content"))]
    if any(isinstance(item, list | tuple) for item in cell):
        raise ValueError(f"{cell!r:.40} holds lists, not whole captions")
    # Without a marker, tokens cannot be told from captions of one word.
    is_marked = any(isinstance(end, str) and _LEADING.fullmatch(end) for end in (first, *cell[-1:]))
    is_tokens = is_marked and all(isinstance(item, str) and " " not in item for item in cell)
    return [" ".join(cell)] if is_tokens else cell


def _unpacked(text: str) -> Any:
    """pandas writes a list, tuple or NumPy array into one cell as Python or JSON would print it."""
    if not _OPENING.match(text):
        return text
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    source = re.sub(r"^array\((.*\]).*\)$", r"\1", text, flags=re.DOTALL)
    source = re.sub(rf"np\.str_\(({_STRING})\)", r"\1", source)
    # NumPy puts no commas between strings, and Python would join them into one.
    separated = rf"""({_STRING})(\s*,?\s*(?=['"]))?"""
    source = re.sub(separated, lambda found: found[1] + "," * (found[2] is not None), source)
    try:
        with warnings.catch_warnings(action="ignore"):  # of backslashes that escape nothing
            value = ast.literal_eval(source)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if _SURELY_LIST.match(source):
            raise ValueError(
                f"{text!r:.40} is not a whole list of captions, with straight quotation marks"
            ) from None
        return text
    if isinstance(value, set):
        return sorted(value, key=str)
    return text if isinstance(value, str) else value
