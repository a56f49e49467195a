"""The captions in one cell, which may hold text, a list, records, or a list written as text."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from input_pipeline.readers.cleaning import MARKERS, cleaned
from input_pipeline.readers.plain_text import as_text
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import Wanted, caption_heads, is_true, named
from input_pipeline.readers.tables.nested import REASON_OF_FLAG
from input_pipeline.readers.validation import MAX_CAPTION_CHARACTERS

_FORMULA_ERROR = re.compile(r"#(N/A|DIV/0!|[A-Z_]{3,12}[!?])|Err:\d{3}")
_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_MISSING = r"(?:(?:np\.)?(?:nan|NaN|None|null)\b|<NA>)"
_QUOTE = "['\"\u2018\u2019\u201c\u201d]"
_OPENING = re.compile(
    rf"(?:array\()?[\[({{][\s,]*(?:{_MISSING}[\s,]*)*(?:(?:u|np\.str_\(|\{{\s*)?{_QUOTE}|\]$)"
)
# Unlike a caption that begins with a quotation in brackets, these can only be lists.
_SURELY_LIST = re.compile(rf"\[\s*\{{|\[.*{_QUOTE}\s*\]$|\[[^\]]*{_QUOTE},|.*{_QUOTE},\s*{_QUOTE}")
_MAX_DEPTH = 4


class CaptionCells:
    """Reads the cells of one file."""

    def __init__(self, wanted: Wanted, report: ReadingReport) -> None:
        self._wanted, self._report = wanted, report
        # For each set of keys that records inside cells have, those that are read.
        self.inner_heads: dict[tuple[str, ...], list[str]] = {}

    def captions(
        self, row: Mapping[str, Any], heads: Sequence[str], image: object, prompt: str
    ) -> list[str]:
        """Those that cannot be read are reported as bad rows of `image`."""
        return list(self._of_record(row, heads, image, prompt, 0))

    def _of_record(
        self, row: Mapping[str, Any], heads: Sequence[str], image: object, prompt: str, depth: int
    ) -> Iterator[str]:
        for flag, reason in REASON_OF_FLAG.items():
            if heads and flag in row and is_true(row[flag]):
                self._report.leave_out(reason, image)
                return
        for head in heads:
            yield from self._of_cell(row[head], image, prompt, depth)

    def _of_cell(self, cell: Any, image: object, prompt: str, depth: int) -> Iterator[str]:
        try:
            if isinstance(cell, str) and depth == 0:
                cell = unpacked(cell.strip())
            if isinstance(cell, dict) and depth < _MAX_DEPTH:
                yield from self._of_record(cell, self._heads(cell, image), image, prompt, depth + 1)
            elif isinstance(cell, list | tuple) and depth < _MAX_DEPTH:
                for item in _items(cell):
                    yield from self._of_cell(item, image, prompt, depth + 1)
            elif cell is None or cell != cell or cell in ("NULL", "N/A", "\\N"):  # NaN, and SQL's
                yield ""
            elif len(text := as_text(cell)) > MAX_CAPTION_CHARACTERS:
                raise ValueError(f"it is past the limit of {MAX_CAPTION_CHARACTERS:,} characters")
            elif _FORMULA_ERROR.fullmatch(text):
                raise ValueError(f"{text} is a spreadsheet's error")
            else:
                yield cleaned(text, prompt, self._report)
        except ValueError as error:
            self._report.bad_row(f"{image}: {error}. Mend that caption.")

    def _heads(self, record: dict[str, Any], image: object) -> list[str]:
        keys, wanted = tuple(record), self._wanted
        if not self.inner_heads.get(keys):
            sample = {key: [value] for key, value in record.items() if isinstance(key, str)}
            heads = named(wanted.caption, sample) or caption_heads(sample, wanted, image)
            if not heads:
                raise ValueError(
                    f"{record!r:.80} needs {wanted.caption_flag} to name its key, as in COLUMN.KEY"
                )
            self.inner_heads[keys] = heads
        return self.inner_heads[keys]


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
    is_marked = any(isinstance(end, str) and MARKERS.fullmatch(end) for end in (first, *cell[-1:]))
    is_tokens = is_marked and all(isinstance(item, str) and " " not in item for item in cell)
    return [" ".join(cell)] if is_tokens else cell


def unpacked(text: str) -> Any:
    """pandas writes a list, tuple or NumPy array into one cell as Python or JSON would print it."""
    if not _OPENING.match(text):
        return text
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    source = re.sub(r"^array\((.*\]).*\)$", r"\1", text, flags=re.DOTALL)
    source = re.sub(rf"np\.str_\(({_STRING})\)", r"\1", source)
    # NumPy puts no commas between items, and Python would join strings into one.
    item = rf"""(?:({_STRING})|{_MISSING})(\s*,?\s*(?=['"]|{_MISSING}))?"""
    source = re.sub(item, lambda found: (found[1] or "None") + "," * (found[2] is not None), source)
    try:
        with warnings.catch_warnings(action="ignore"):  # of backslashes that escape nothing
            value = ast.literal_eval(source)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if _SURELY_LIST.match(source.replace("\n", " ")):
            raise ValueError(
                f"{text!r:.40} is not a whole list of captions, with straight quotation marks"
            ) from None
        return text
    if isinstance(value, set):
        return sorted(value, key=str)
    return text if isinstance(value, str) else value
