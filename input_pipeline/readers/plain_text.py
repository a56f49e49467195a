"""Text files, and the values that every captions format holds."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.records import SPLIT_OF_NAME, ReadingReport

# They are read whole. COCO's largest captions file has about 150 MB.
MAX_TEXT_BYTES = 2**30
IS_XML = "is XML or HTML, which is not read. Export the captions as CSV or JSON."
_OPENER_OF_MAGIC: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def read_text(path: Path, encoding: str) -> str:
    """Of a plain or compressed file, with every line ended by a newline."""
    return decode_text(_content(path), encoding, path)


def decode_text(content: bytes, encoding: str, where: object) -> str:
    # Our own tables have this mark, and are read beside those that --encoding is meant for.
    encoding = "utf-8" if content.startswith(codecs.BOM_UTF8) else encoding
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        cause = str(error)
    else:
        if "\0" not in text:
            return text
        cause = "it holds zero bytes"
    raise UserError(
        f"{where} is not {encoding} text ({cause}). Name its encoding, or save it again as UTF-8. "
        "Excel's Unicode Text takes --encoding utf-16, and its plain CSV often --encoding cp1252."
    )


def _content(path: Path) -> bytes:
    check_size(path, path.stat().st_size)
    content = path.read_bytes()
    for magic, opener in _OPENER_OF_MAGIC.items():
        if re.match(magic, content):
            try:
                with opener(io.BytesIO(content)) as file:
                    check_size(path, file.seek(MAX_TEXT_BYTES + 1))  # without keeping it
                    file.seek(0)
                    return file.read()
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise UserError(f"{path} cannot be unpacked ({error}). Copy it again.") from None
    return content


def check_size(path: Path, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise UserError(
            f"{path} is past the limit of {MAX_TEXT_BYTES:,} bytes of text. "
            "Check that it is the right file, or cut it into several."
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


def json_lines(path: Path, text: str, report: ReadingReport) -> Iterator[tuple[str, Any]]:
    """Each line's place and value."""
    for number, line in numbered_lines(text):
        where = f"{path}, line {number}"
        try:
            yield where, parse_json(line)
        except ValueError as error:
            cause = getattr(error, "msg", error)
            report.bad_row(f"{where} ({line[:60]!r}) is not whole JSON: {cause}. Mend that line.")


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
