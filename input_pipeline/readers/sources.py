"""Opens the files and folders that hold captions, as tables."""

import collections
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers import descriptions
from input_pipeline.readers.conventions import METADATA_FILES
from input_pipeline.readers.folders import Folder, common_folder, path_within, survey
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.plain_text import IS_XML, read_text
from input_pipeline.readers.records import ReadingReport, divide, split_in_name, splits_of_paths
from input_pipeline.readers.tables import json_shapes, parquet, spreadsheets
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.delimited import read_lines
from input_pipeline.readers.tables.shards import read_shard
from input_pipeline.readers.tables.sidecars import read_descriptions, read_sidecars
from input_pipeline.readers.tables.table import Table

_TAR_MAGIC = (b"ustar\0", b"ustar ")
_XML = re.compile(r"(?is)\s*+<(\?xml|!doctype|([\w:]++).*</\2>\s*\Z)")


def open_tables(
    paths: Sequence[Path],
    wanted: Wanted,
    options: ReadingOptions,
    report: ReadingReport,
    of_photos: Sequence[Folder] = (),
) -> Iterator[tuple[str, Table]]:
    """A table for each file, and its name for messages. Files that hold photos make one table.

    Names in Hugging Face's metadata are relative to their file, and become paths from the folder
    that all such files share. So do all the names that the folders `of_photos` give.
    """
    folders = {folder.path: folder for folder in of_photos}
    folders = folders or {path: survey(path, options) for path in paths if path.is_dir()}
    # A folder of sidecars stands for itself.
    tables = {path: folder.tables for path, folder in folders.items()}
    given_as = {file: path for path in paths for file in tables.get(path) or [path]}
    files = list(given_as)
    shared = common_folder([file.parent for file in files])
    names = [path_within(shared, file.parent) + file.name for file in files]
    splits = _splits_of_files(names) if wanted.role != "references" else [""] * len(files)
    stems = collections.Counter(zip(splits, (file.stem for file in files), strict=True))
    root = common_folder(
        [*(file.parent for file in files if file.name in METADATA_FILES), *folders]
    )
    cursor, held = parquet.PhotoCursor(), {}
    for file, name, split in zip(files, names, splits, strict=True):
        mark = file.stem if stems[split, file.stem] == 1 else name.removesuffix(".tar")
        if file in folders:
            table = _with_folder_splits(_open_sidecars(folders[file], options, report))
        else:
            table = _open_table(file, mark, wanted, options, report, cursor)
        holds_photos = any(record.photo for record in table.records)
        within = path_within(root, given_as[file]) if of_photos and not holds_photos else ""
        if file.name in METADATA_FILES:
            within = path_within(root, file.parent)
            table = table if file in paths or split else _with_folder_splits(table)
        records = [row._replace(split=row.split or split, folder=within) for row in table.records]
        if holds_photos:
            held[file] = table._replace(records=records)
        else:
            yield str(file), table._replace(records=records)
    if held:
        records = [record for table in held.values() for record in table.records]
        yield some_of(list(held), 2), next(iter(held.values()))._replace(records=records)
    if any(splits) and wanted.role == "captions":
        named = [f"{file} ({split})" for file, split in zip(files, splits, strict=True) if split]
        report.split_notes.append(f"Named after splits: {some_of(named)}. --splits overrides that.")


def files_read(places: Sequence[str], options: ReadingOptions) -> list[str]:
    """What the folders among `places` give their captions from: tables, names and endings."""
    found = set[str]()
    for path in filter(Path.is_dir, (Path(place).expanduser() for place in places)):
        folder = survey(path, options)
        found |= {descriptions.ENDING} if folder.has_descriptions else set()
        many = {*folder.sidecars, *set(folder.packs).intersection(folder.tables)}
        found |= {file.suffix.lower() for file in many}
        for file in set(folder.tables) - many:
            own = f"./{file.relative_to(path).as_posix()}"
            found.add(file.name if file.name in METADATA_FILES else own)
    return sorted(found)


def _splits_of_files(names: Sequence[str]) -> list[str]:
    """Files that all have one split are a whole collection to be divided, unless called test."""
    splits = splits_of_paths(names, by_file=True)
    is_test = all(split_in_name(Path(name).name) == "test" for name in names)
    return splits if is_test or divide(splits) else [""] * len(names)


def _with_folder_splits(table: Table) -> Table:
    """A lone "train" says nothing of what is held out, so then the split is left to be drawn."""
    rows = table.records
    splits = splits_of_paths([str(row.cells.get(table.image_head or "file_name")) for row in rows])
    if set(splits) <= {"", "train"}:
        return table
    return table._replace(records=[r._replace(split=s) for r, s in zip(rows, splits, strict=True)])


def _open_sidecars(folder: Folder, options: ReadingOptions, report: ReadingReport) -> Table:
    """If no photo here has one, the photos are elsewhere, and each text file names its own."""
    if folder.has_descriptions:
        return read_descriptions(folder.path, folder.photos, report)
    endings = {file.suffix.lower() for file in folder.sidecars} or options.endings
    if not (files := [file for file in folder.others if file.suffix.lower() in endings]):
        raise UserError(
            f"{folder.path} has no {' or '.join(endings)} files. Give the file that holds the "
            "captions, or name the ending of each photo's own with --sidecar-ending."
        )
    photos = folder.photos if folder.sidecars else sorted({file.with_suffix("") for file in files})
    return read_sidecars(folder.path, photos, files, read_text, options, report)


def _open_table(
    path: Path,
    mark: str,
    wanted: Wanted,
    options: ReadingOptions,
    report: ReadingReport,
    cursor: parquet.PhotoCursor,
) -> Table:
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            head = file.read(512)
        if head.startswith(parquet.MAGIC):
            return parquet.read_parquet(path, wanted, cursor)
        if head.startswith(spreadsheets.MAGIC):
            return spreadsheets.read_workbook(path, wanted, report)
        if path.name.endswith((".tar", ".tar.gz", ".tgz")) or head[257:263] in _TAR_MAGIC:
            return read_shard(path, mark, wanted, options, report)
    if _XML.match(text := read_text(path, options.encoding)):
        raise UserError(f"{path} {IS_XML}")
    read = json_shapes.read_json_table if json_shapes.START.match(text) else read_lines
    return read(path, text, wanted, report)
