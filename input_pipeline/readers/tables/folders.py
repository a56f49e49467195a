"""A folder as a table, from its sidecars: a text file for each photo, with the photo's name."""

import collections
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import is_photo
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import find_files, photo_at
from input_pipeline.readers.plain_text import read_text
from input_pipeline.readers.records import ReadingReport, split_named
from input_pipeline.readers.tables.table import Record, Table

SIDECAR_ENDINGS = (".txt", ".caption")
# What lines have that are parts of one description.
_ONE_TEXT = re.compile(
    r"\n\s*\n|[,:]\n|^\s*(?:[-*#\u2022]|\d+[.)] )"  # paragraphs, lists and headings
    r"|[a-z]{3}[.!?] +[A-Z]|\n(?:Its?|They|Their|Behind|Overall)\b"  # sentences that go on
    r"|\A[A-Z].*[^.!?\s] *\n[a-z](?s:.*)[.!?]\Z",  # a wrapped line
    re.MULTILINE,
)


def read_sidecars(folder: Path, options: ReadingOptions, report: ReadingReport) -> Table:
    """The photos may be elsewhere. Subfolders that are named after splits give the splits."""
    files = find_files(folder)
    photos_of = collections.defaultdict(list)
    for photo in (photos := [path for path in files if is_photo(path.name)]):
        for without_ending in (photo, photo.with_suffix("")):
            photos_of[without_ending].append(photo)
    beside = {path for path in files if path.with_suffix("") in photos_of}
    ending = sidecar_ending({path.suffix.lower() for path in beside}, options, folder)
    is_beside = ending is not None
    ending = ending or sidecar_ending({path.suffix.lower() for path in files}, options, folder)
    if ending is None:
        raise UserError(
            f"{folder} has no {options.ending or '.txt or .caption'} files. Give the file that "
            "holds the captions, or name the ending of each photo's own with --sidecar-ending."
        )
    text_of: dict[Path, Path] = {}
    for text in (path for path in files if path.suffix.lower() == ending):
        own = photos_of.get(text.with_suffix(""), []) if is_beside else [text.with_suffix("")]
        if len(own) > 1:
            raise UserError(f"{text} could describe {own[0].name} or {own[1].name}. Rename one.")
        if not own:
            report.leave_out("text files with no photo", text)
        elif (other := text_of.setdefault(own[0], text)) != text:
            raise UserError(f"{other} and {text} both describe {own[0].name}. Keep one.")
    contents = {str(text): read_text(text, options.encoding) for text in text_of.values()}
    captions = captions_of_texts(contents, options)
    records = []
    for photo in photos if is_beside else text_of:
        where = str(text_of.get(photo, photo))
        name = photo_at(photo, photo.relative_to(folder).as_posix()).name
        records.append(Record(where, {"file": name, "text": captions.get(where, [])}))
    return Table(with_folder_splits(records, "file"), caption_head="text")


def sidecar_ending(present: Collection[str], options: ReadingOptions, where: object) -> str | None:
    found = [e for e in ([options.ending] if options.ending else SIDECAR_ENDINGS) if e in present]
    if len(found) > 1:
        raise UserError(
            f"{where} has both .txt and .caption files, and one kind often holds tags. Say which "
            "are the captions with --sidecar-ending .caption or --sidecar-ending .txt."
        )
    return found[0] if found else None


def captions_of_texts(texts: Mapping[str, str], options: ReadingOptions) -> dict[str, list[str]]:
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


def split_of_folders(name: str) -> str:
    """That of the first folder in a path that is named after one; or ""."""
    return next(filter(None, map(split_named, name.split("/")[:-1])), "")


def with_folder_splits(records: Sequence[Record], head: str) -> Sequence[Record]:
    """A lone "train" says nothing of what is held out, so then the split is left to be drawn."""
    splits = [split_of_folders(str(record.cells.get(head))) for record in records]
    if set(splits) <= {"", "train"}:
        return records
    return [record._replace(split=split) for record, split in zip(records, splits, strict=True)]
