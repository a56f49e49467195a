"""Sidecars as a table: a text or JSON file with each photo's name, or the photo's metadata."""

import collections
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.conventions import TAKEOUT_ENDING, TAKEOUT_LENGTH
from input_pipeline.readers.descriptions import description_of
from input_pipeline.readers.image_names import is_photo
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import printable
from input_pipeline.readers.plain_text import IS_XML, parse_json
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.table import Record, Table

PHOTO = "the photo's name"  # the head of the column of names
# What lines have that are parts of one description.
_ONE_TEXT = re.compile(
    r"\n\s*\n|[,:]\n|^\s*(?:[-*#\u2022]|\d+[.)] )"  # paragraphs, lists and headings
    r"|[a-z]{3}[.!?] +[A-Z]|\n(?:Its?|They|Their|Behind|Overall)\b"  # sentences that go on
    r"|\A[A-Z].*[^.!?\s] *\n[a-z](?s:.*)[.!?]\Z",  # a wrapped line
    re.MULTILINE,
)


def sidecars_among(
    files: Sequence[Path], photos: Sequence[Path], ending: str = ""
) -> dict[Path, list[Path]]:
    """Those with a photo's name before their ending, each with the photos that it may describe."""
    photos_of, in_takeout = collections.defaultdict(list), collections.defaultdict(list)
    has_json = any(file.suffix.lower() == ".json" for file in files)
    for photo in photos if files else ():
        name = unicodedata.normalize("NFC", photo.name)
        for own in (name, name.rpartition(".")[0]) if is_photo(name) else (name,):
            photos_of[photo.parent, own].append(photo)
        for own in _takeout_names(name) if has_json else ():
            in_takeout[photo.parent, own].append(photo)
    stems = {file: file.name[: -len(ending or file.suffix)] for file in files}
    keys = {file: (file.parent, unicodedata.normalize("NFC", stems[file])) for file in files}
    return {f: found for f, key in keys.items() if (found := photos_of[key] or in_takeout[key])}


def _takeout_names(name: str) -> set[str]:
    """The number of a second photo of one name goes last: a(1).jpg has a.jpg(1).json."""
    readings = [(name, "")]
    if second := re.fullmatch(r"(.*)(\(\d+\))(\.\w+)", name):
        readings.append((second[1] + second[3], second[2]))
    whole = [(own + end, number) for own, number in readings for end in ("", TAKEOUT_ENDING)]
    return {own[:length] + number for own, number in whole for length in (TAKEOUT_LENGTH, None)}


def read_sidecars(
    folder: Path,
    photos: Sequence[Path],
    files: Sequence[Path],
    read: Callable[[Path, str], str],
    options: ReadingOptions,
    report: ReadingReport,
) -> Table:
    """A row for each of `photos`, in their order. `read` takes one of `files` and an encoding."""
    present = {file.suffix.lower() for file in sidecars_among(files, photos)}
    if not options.ending and present.issuperset(options.endings):
        raise UserError(
            f"{folder} has both .txt and .caption files, and one kind often holds tags. Say which "
            "are the captions with --sidecar-ending .caption or --sidecar-ending .txt."
        )
    ending = options.ending or next(filter(present.__contains__, options.endings), ".json")
    files = [file for file in files if file.name.lower().endswith(ending)]
    beside, file_of = sidecars_among(files, photos, ending), dict[Path, Path]()
    for file in files:
        if ending in (".xml", ".xmp"):
            raise UserError(f"{file} {IS_XML}")
        if not (own := beside.get(file)):
            report.leave_out("text files with no photo", file)
        elif len(own) > 1:
            report.bad_row(f"{file} could describe {own[0].name} or {own[1].name}. Rename one.")
        elif (other := file_of.setdefault(own[0], file)) != file:
            raise UserError(f"{other} and {file} both describe {own[0].name}. Keep one.")
    texts = {file: read(file, options.encoding) for file in file_of.values()}
    cells_of = _of_json(texts, report) if ending == ".json" else _of_text(texts, options)
    blank: dict[str, Any] = {head: [] for cells in cells_of.values() for head in cells}
    records = []
    for photo in photos:
        file, name = file_of.get(photo, photo), printable(photo.relative_to(folder).as_posix())
        records.append(Record(str(file), cells_of.get(file, blank) | {PHOTO: name}))
    head = "text" if ending != ".json" else "description" if "imageViews" in blank else None
    return Table(records, image_head=PHOTO, caption_head=head)


def read_descriptions(folder: Path, photos: Sequence[Path], report: ReadingReport) -> Table:
    records = []
    for photo in photos:
        name = printable(photo.relative_to(folder).as_posix())
        try:
            if text := description_of(photo):
                if re.search("[\udc80-\udcff]", text):
                    raise ValueError("its description is not UTF-8, so save it again as XMP")
                records.append(Record(str(photo), {PHOTO: name, "description": text}))
        except ValueError as error:
            report.bad_row(f"{photo}: {error}. Mend that file.")
    if not records:
        raise UserError(f"No photo in {folder} has a description. Give captions with --captions.")
    return Table(records, image_head=PHOTO, caption_head="description")


def _of_json(texts: Mapping[Path, str], report: ReadingReport) -> dict[Path, dict[str, Any]]:
    cells_of = {}
    for file, text in texts.items():
        try:
            value = parse_json(text)
            cells_of[file] = value if isinstance(value, dict) else {"caption": value}
        except ValueError as error:
            report.bad_row(f"{file} is not whole JSON ({error}). Mend that file.")
    return cells_of


def _of_text(texts: Mapping[Path, str], options: ReadingOptions) -> dict[Path, dict[str, Any]]:
    """Each line is a caption, unless the lines seem to be parts of one. JSON stays one cell."""
    plain = {file: text for file, text in texts.items() if not re.match(r'\s*[{\[]\s*"', text)}
    lines = {file: list(filter(str.strip, text.split("\n"))) for file, text in plain.items()}
    several = [file for file in lines if len(lines[file]) > 1]
    doubtful = [file for file in several if _ONE_TEXT.search(texts[file].strip())]
    if options.caption_per is None and len(doubtful) > len(several) / 4:
        raise UserError(
            f"{doubtful[0]} ({texts[doubtful[0]][:80]!r}) could be one caption, or one on each "
            "line. Say which with --caption-per file or --caption-per line."
        )
    cells = texts if options.caption_per == "file" else {**texts, **lines}
    return {file: {"text": cell} for file, cell in cells.items()}
