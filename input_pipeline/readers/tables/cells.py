"""What a cell holds: text, a list, records, a chat, or any of these written as text."""

import ast
import contextlib
import itertools
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from input_pipeline.readers.cleaning import MARKERS, WORDLIKE_MARKERS, cleaned
from input_pipeline.readers.conventions import (
    EMPTY_CELLS,
    FORMULA_ERROR,
    MISSING_FACTS,
    REASON_OF_FLAG,
)
from input_pipeline.readers.plain_text import as_text
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.table import Record
from input_pipeline.readers.validation import MAX_CAPTION_CHARACTERS
from input_pipeline.text.facts import fact_text

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_MISSING = r"(?:(?:np\.)?(?:nan|NaN|None|null)\b|<NA>)"
_QUOTE = "['\"\u2018\u2019\u201c\u201d]"
_OPENING = re.compile(
    rf"\s*(?:array\()?[\[({{][\s,]*(?:{_MISSING}[\s,]*)*(?:(?:u|np\.str_\(|\{{\s*)?{_QUOTE}|\]$)"
)
# Unlike a caption that begins with a quotation in brackets, these can only be lists.
_SURELY_LIST = re.compile(rf"\[\s*\{{|\[.*{_QUOTE}\s*\]$|\[[^\]]*{_QUOTE},|.*{_QUOTE},\s*{_QUOTE}")
_MAX_DEPTH = 16


def flattened(record: Record, given: Sequence[str], report: ReadingReport) -> Record:
    """With a column for each nested key, under a dotted path such as thumbnail.alt_text.

    A path through a list of records holds a tuple, with a value for each. One of the `given`
    paths may instead number an item, from 0. A cell that cannot be read holds its ValueError.
    """

    def columns(cell: Any, path: str, depth: int) -> dict[str, Any]:
        cell = _unpacked(cell) if isinstance(cell, str) else cell
        if isinstance(cell, dict) and depth:
            for flag in cell.keys() & REASON_OF_FLAG:
                if is_true(cell[flag]):
                    report.leave_out(REASON_OF_FLAG[flag], record.where)
                    return {}
            found: dict[str, Any] = {}
            for key, value in cell.items():
                found |= columns(value, f"{path}.{key}", depth - 1)
            return found
        if not isinstance(cell, list):
            return {path[1:]: cell}
        if not (depth and any(isinstance(item, dict) for item in cell)):
            return {path[1:]: cell[0] if len(cell) == 1 and not isinstance(cell[0], list) else cell}
        if isinstance(cell[0], dict) and cell[0].keys() in ({"from", "value"}, {"role", "content"}):
            return columns(_answer(cell), path, depth - 1)
        for number, item in enumerate(cell if given else ()):
            if any(f".{name}.".startswith(f"{path}.{number}.") for name in given):
                return columns(item, f"{path}.{number}", depth - 1)
        items = list(filter(None, (columns(item, path, depth - 1) for item in cell)))
        heads = dict.fromkeys(itertools.chain(*items))
        return items[0] if len(items) == 1 else {h: tuple(i.get(h) for i in items) for h in heads}

    return record._replace(cells=columns(record.cells, "", _MAX_DEPTH))


def captions_in(cell: Any, prompt: str, image: object, report: ReadingReport) -> Iterator[str]:
    """Of a flattened cell. Those that cannot be read are reported as bad rows of `image`."""
    try:
        if isinstance(cell, ValueError):
            raise cell
        if isinstance(cell, list | tuple):
            for item in _items(cell) if isinstance(cell, list) else cell:
                yield from captions_in(item, prompt, image, report)
        elif cell in EMPTY_CELLS or cell != cell:  # NaN
            yield ""
        elif len(text := as_text(cell)) > MAX_CAPTION_CHARACTERS:
            raise ValueError(f"it is past the limit of {MAX_CAPTION_CHARACTERS:,} characters")
        elif FORMULA_ERROR.fullmatch(text):
            raise ValueError(f"{text} is a spreadsheet's error")
        else:
            yield cleaned(text, prompt, report)
    except ValueError as error:
        report.bad_row(f"{image}: {error}. Mend that caption.")


def fact_in(cell: Any) -> str:
    """Of a flattened cell. Raises ValueError."""
    if isinstance(cell, list | tuple):
        return fact_text([fact_in(item) for item in cell])
    if (text := fact_text(cell)).lower() in MISSING_FACTS:
        return ""
    if FORMULA_ERROR.fullmatch(text):
        raise ValueError(f"{text} is a spreadsheet's error")
    return text


def is_true(cell: Any) -> bool:
    return str(cell).lower() in ("true", "1", "1.0")


def _answer(chat: list[Any]) -> Any:
    turns = [turn for turn in chat if isinstance(turn, dict)]
    answers = [t for t in turns if t.get("from", t.get("role")) in ("gpt", "assistant")]
    if len(answers) != 1:
        return ValueError(f"its chat has {len(answers)} answers, not one caption")
    return answers[0].get("value", answers[0].get("content"))


def _items(cell: list[Any]) -> list[Any]:
    """A list holds captions, or one caption's tokens."""
    if any(isinstance(item, list | tuple) for item in cell):
        raise ValueError(f"{cell!r:.40} holds lists, not whole captions")
    # Without a marker, tokens cannot be told from captions of one word.
    ends = map(str, cell[:1] + cell[-1:])
    is_marked = any(MARKERS.fullmatch(end) or WORDLIKE_MARKERS.fullmatch(end) for end in ends)
    is_tokens = is_marked and all(isinstance(item, str) and " " not in item for item in cell)
    return [" ".join(cell)] if is_tokens else cell


def _unpacked(text: str) -> Any:
    """pandas writes a list, tuple or NumPy array into one cell as Python or JSON would print it."""
    if not _OPENING.match(text):
        return text
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    source = re.sub(r"^array\((.*\]).*\)$", r"\1", text.strip(), flags=re.DOTALL)
    source = re.sub(rf"np\.str_\(({_STRING})\)", r"\1", source)
    # NumPy puts no commas between items, and Python would join strings into one.
    item = rf"""(?:({_STRING})|{_MISSING})(\s*,?\s*(?=['"]|{_MISSING}))?"""
    source = re.sub(item, lambda found: (found[1] or "None") + "," * (found[2] is not None), source)
    try:
        with warnings.catch_warnings(action="ignore"):  # of backslashes that escape nothing
            value = ast.literal_eval(source)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        problem = f"{text!r:.40} is not a whole list of captions, with straight quotation marks"
        return ValueError(problem) if _SURELY_LIST.match(source.replace("\n", " ")) else text
    if isinstance(value, set | tuple):
        return sorted(value, key=str) if isinstance(value, set) else list(value)
    return text if isinstance(value, str) else value
