"""Text files, and the values that every captions format holds."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.records import SPLIT_OF_NAME

# They are read whole. COCO's largest captions file has about 150 MB.
MAX_TEXT_BYTES = 2**30


def read_text(path: Path, encoding: str) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(
            f"{path} is past the limit of {MAX_TEXT_BYTES:,} bytes for a text file. "
            "Check that it is the right file, or cut it into several."
        )
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        cause = str(error)
    else:
        if "\0" not in text:
            return text
        cause = "it holds zero bytes"
    raise UserError(
        f"{path} is not {encoding} text ({cause}). Name its encoding with --encoding, such as "
        "cp1252 or utf-16, or save it again as UTF-8 text."
    )


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. Unlike `splitlines`, only a newline ends one."""
    for number, line in enumerate(re.finditer(r"[^\n]*\n?", text), 1):
        if line[0].strip():
            yield number, line[0].rstrip("\n").removeprefix("\ufeff")


def parse_json(text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def as_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.40} is not text")
    value.encode()  # JSON can spell half a surrogate pair, which cannot be stored
    return value.strip()


def as_id(value: object) -> int | str:
    """A number where nothing is lost by that, as COCO's tools expect: 7, but "007"."""
    text = str(value) if type(value) in (int, float) else as_text(value)
    if not text:
        raise ValueError("the image is not named")
    number = re.fullmatch(r"(0|[1-9][0-9]{0,17})(?:\.0+)?", text)  # pandas may write 7.0
    return int(number[1]) if number else text


def as_split(value: object) -> str:
    name = as_text(value).lower()
    if name not in SPLIT_OF_NAME:
        raise ValueError(f"the split {name!r:.40} is none of {', '.join(SPLIT_OF_NAME)}")
    return SPLIT_OF_NAME[name]


def describe(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)
