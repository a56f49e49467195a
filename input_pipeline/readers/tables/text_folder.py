"""A folder as a table: a .txt file for each photo, with a caption on each line."""

import collections
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import is_photo
from input_pipeline.readers.photo_files import find_files, photo_at
from input_pipeline.readers.plain_text import numbered_lines, read_text
from input_pipeline.readers.records import ReadingReport, split_named
from input_pipeline.readers.tables.table import Record, Table


def read_text_folder(folder: Path, encoding: str, report: ReadingReport) -> Table:
    """The photos may be elsewhere. Subfolders that are all named after splits give the splits."""
    files = find_files(folder)
    texts = [path for path in files if path.suffix.lower() == ".txt"]
    if not texts:
        raise UserError(
            f"{folder} has no .txt files. Give a folder with one for each photo, or the file that "
            "holds the captions, such as metadata.jsonl."
        )
    photos = [path for path in files if is_photo(path.name)]
    photos_of = collections.defaultdict(list)
    for photo in photos:
        for without_txt in (photo, photo.with_suffix("")):
            photos_of[without_txt].append(photo)
    is_beside = any(text.with_suffix("") in photos_of for text in texts)

    rows: list[tuple[Path, Path, list[str]]] = []
    for text in texts:
        own = photos_of.get(text.with_suffix(""), []) if is_beside else [text.with_suffix("")]
        if len(own) > 1:
            raise UserError(f"{text} could describe {own[0].name} or {own[1].name}. Rename one.")
        if own:
            rows.append((text, own[0], [c for _, c in numbered_lines(read_text(text, encoding))]))
        else:
            report.leave_out("text files with no photo", text)
    described = {photo for _, photo, _ in rows}
    rows += [(photo, photo, []) for photo in photos if is_beside and photo not in described]

    names = [photo_at(photo, photo.relative_to(folder).as_posix()).name for _, photo, _ in rows]
    splits = [split_named(name.partition("/")[0]) if "/" in name else "" for name in names]
    has_splits = all(splits)
    records = [
        Record(
            str(where), {"file": name, "lines": lines} | ({"split": split} if has_splits else {})
        )
        for (where, _, lines), name, split in zip(rows, names, splits, strict=True)
    ]
    return Table(records, caption_head="lines")
