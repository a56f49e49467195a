"""A folder as a table, from its sidecars: a text or JSON file with each photo's name."""

import collections
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import is_photo
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import photo_at
from input_pipeline.readers.plain_text import IS_XML, parse_json, read_text
from input_pipeline.readers.records import ReadingReport, splits_of_paths
from input_pipeline.readers.tables.table import Record, Table

PHOTO = "the photo's name"  # the head of the column of names
# Google Takeout adds this to a photo's name, and cuts the whole to a length.
_TAKEOUT, _TAKEOUT_LENGTH = ".supplemental-metadata", 46
# What lines have that are parts of one description.
_ONE_TEXT = re.compile(
    r"\n\s*\n|[,:]\n|^\s*(?:[-*#\u2022]|\d+[.)] )"  # paragraphs, lists and headings
    r"|[a-z]{3}[.!?] +[A-Z]|\n(?:Its?|They|Their|Behind|Overall)\b"  # sentences that go on
    r"|\A[A-Z].*[^.!?\s] *\n[a-z](?s:.*)[.!?]\Z",  # a wrapped line
    re.MULTILINE,
)


def sidecars_among(files: Sequence[Path], endings: Collection[str]) -> dict[Path, list[Path]]:
    """Each with the photos that it may describe."""
    photos_of, in_takeout = collections.defaultdict(list), collections.defaultdict(list)
    for photo in (file for file in files if is_photo(file.name)):
        name = unicodedata.normalize("NFC", photo.name)
        for own in (name, name.rpartition(".")[0]):
            photos_of[photo.parent, own].append(photo)
        for own in _takeout_names(name) if ".json" in endings else ():
            in_takeout[photo.parent, own].append(photo)
    found = {}
    for file in (file for file in files if file.suffix.lower() in endings):
        key = file.parent, unicodedata.normalize("NFC", file.stem)
        if photos := photos_of.get(key) or in_takeout.get(key):
            found[file] = photos
    return found


def _takeout_names(name: str) -> set[str]:
    """The number of a second photo of one name goes last: a(1).jpg has a.jpg(1).json."""
    readings = [(name, "")]
    if second := re.fullmatch(r"(.*)(\(\d+\))(\.\w+)", name):
        readings.append((second[1] + second[3], second[2]))
    whole = [(own + end, number) for own, number in readings for end in ("", _TAKEOUT)]
    return {own[:length] + number for own, number in whole for length in (_TAKEOUT_LENGTH, None)}


def read_sidecars(
    folder: Path, files: Sequence[Path], options: ReadingOptions, report: ReadingReport
) -> Table:
    """The photos may be elsewhere. Subfolders that are named after splits give the splits."""
    beside = sidecars_among(files, options.endings)
    beside = beside or sidecars_among(files, [options.ending or ".json"])
    present = {path.suffix.lower() for path in beside or files}
    ending = sidecar_ending(present, options, folder) or (".json" if beside else None)
    if ending is None:
        raise UserError(
            f"{folder} has no {options.ending or '.txt or .caption'} files. Give the file that "
            "holds the captions, or name the ending of each photo's own with --sidecar-ending."
        )
    text_of: dict[Path, Path] = {}
    for text in (path for path in files if path.suffix.lower() == ending):
        own = beside.get(text, []) if beside else [text.with_suffix("")]
        if len(own) > 1:
            raise UserError(f"{text} could describe {own[0].name} or {own[1].name}. Rename one.")
        if not own:
            report.leave_out("text files with no photo", text)
        elif (other := text_of.setdefault(own[0], text)) != text:
            raise UserError(f"{other} and {text} both describe {own[0].name}. Keep one.")
    contents = {str(text): read_text(text, options.encoding) for text in text_of.values()}
    cells_of = cells_of_sidecars(contents, ending, "text", options, report)
    is_text, records = ending != ".json", []
    for photo in [path for path in files if is_photo(path.name)] if beside else text_of:
        where = str(text_of.get(photo, photo))
        name = photo_at(photo, photo.relative_to(folder).as_posix()).name
        if is_text or where in cells_of:
            records.append(Record(where, cells_of.get(where, {"text": []}) | {PHOTO: name}))
    is_takeout = any(own.keys() >= {"imageViews", "description"} for own in cells_of.values())
    head = "text" if is_text else "description" if is_takeout else None
    return Table(with_folder_splits(records, PHOTO), image_head=PHOTO, caption_head=head)


def sidecar_ending(present: Collection[str], options: ReadingOptions, where: object) -> str | None:
    found = [ending for ending in options.endings if ending in present]
    if len(found) > 1:
        raise UserError(
            f"{where} has both .txt and .caption files, and one kind often holds tags. Say which "
            "are the captions with --sidecar-ending .caption or --sidecar-ending .txt."
        )
    return found[0] if found else None


def cells_of_sidecars(
    texts: Mapping[str, str], ending: str, head: str, options: ReadingOptions, report: ReadingReport
) -> dict[str, dict[str, Any]]:
    """A JSON file's keys; or else its captions, under `head`."""
    if texts and ending in (".xml", ".xmp"):
        raise UserError(f"{next(iter(texts))} {IS_XML}")
    parsed = {}
    for where, text in texts.items():
        try:
            if ending == ".json" or re.match(r'\s*[{\[]\s*"', text):
                parsed[where] = parse_json(text)
        except ValueError as error:
            if ending == ".json":
                report.bad_row(f"{where} is not whole JSON ({error}). Mend that file.")
    if ending == ".json":
        return {where: v if isinstance(v, dict) else {"caption": v} for where, v in parsed.items()}
    captions = _captions_of_texts({w: t for w, t in texts.items() if w not in parsed}, options)
    return {where: {head: own} for where, own in (captions | parsed).items()}


def _captions_of_texts(texts: Mapping[str, str], options: ReadingOptions) -> dict[str, list[str]]:
    """Each line of a sidecar is a caption, unless the lines seem to be parts of one."""
    if options.caption_per == "file":
        return {where: [text] for where, text in texts.items()}
    several = [where for where, text in texts.items() if "\n" in text.strip()]
    doubtful = [where for where in several if _ONE_TEXT.search(texts[where].strip())]
    if options.caption_per is None and len(doubtful) > len(several) / 4:
        raise UserError(
            f"{doubtful[0]} ({texts[doubtful[0]][:80]!r}) could be one caption, or one on each "
            "line. Say which with --caption-per file or --caption-per line."
        )
    return {where: list(filter(str.strip, text.split("\n"))) for where, text in texts.items()}


def with_folder_splits(records: Sequence[Record], head: str) -> Sequence[Record]:
    """A lone "train" says nothing of what is held out, so then the split is left to be drawn."""
    splits = splits_of_paths([str(record.cells.get(head)) for record in records])
    if set(splits) <= {"", "train"}:
        return records
    return [record._replace(split=split) for record, split in zip(records, splits, strict=True)]
