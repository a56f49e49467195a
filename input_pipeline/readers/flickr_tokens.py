"""Flickr's token files: name.jpg#0, a tab or spaces, and a caption on each line."""

import re
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.readers.plain_text import as_id, numbered_lines
from input_pipeline.readers.records import CaptionedImage, Report

_LINE = re.compile(r" *([^\s#][^\t]{0,999}?)(?:#[a-z]+)?#\d+(?:\s++([^\t]*))?")


def is_token_file(text: str) -> bool:
    return re.search(r"^[^\t\n]+#\d+[ \t]", text[:2000], re.MULTILINE) is not None


def read_flickr_tokens(path: Path, text: str, report: Report) -> Iterator[CaptionedImage]:
    for number, line in numbered_lines(text):
        where = f"{path}, line {number}"
        if match := _LINE.fullmatch(line.rstrip()):
            name, caption = match.groups("")
            yield CaptionedImage(as_id(name), name, "", (caption,), where=where)
        else:
            report.bad_row(
                f"{where}: {line[:60]!r} is not name.jpg#0, a tab and a caption. "
                "Mend it, keeping tabs and line breaks out of the caption."
            )
