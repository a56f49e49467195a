"""Opens the files and folders that hold captions, as tables."""

import collections
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.image_names import is_photo
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import find_files
from input_pipeline.readers.plain_text import IS_XML, read_text
from input_pipeline.readers.records import ReadingReport, divide, split_in_name, splits_of_paths
from input_pipeline.readers.tables import parquet, spreadsheets
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.delimited import read_lines
from input_pipeline.readers.tables.folders import read_sidecars, sidecars_among, with_folder_splits
from input_pipeline.readers.tables.json_shapes import is_json, read_json_table
from input_pipeline.readers.tables.shards import read_shard
from input_pipeline.readers.tables.table import Table

_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")  # of Hugging Face's folders
_TAR_MAGIC = (b"ustar\0", b"ustar ")
_TABLE = re.compile(
    r"(?i)(?!readme|licen[cs]e|~\$).*\.([ct]sv|jsonl?|ndjson|txt|xlsx|parquet)(\.gz|\.bz2|\.xz)?"
)
_XML = re.compile(r"(?is)\s*+<(\?xml|!doctype|([\w:]++).*</\2>\s*\Z)")


def open_tables(
    paths: Sequence[Path],
    wanted: Wanted,
    options: ReadingOptions,
    report: ReadingReport,
    root: Path | None = None,
) -> Iterator[tuple[str, Table]]:
    """A table for each file, and its name for messages. Files that hold photos make one table.

    Names in Hugging Face's metadata are relative to their file, and become paths from the folder
    that all such files share. With a `root`, all the names that a folder gives do.
    """
    given_as = {file: path for path in paths for file in _files_of(path, options)}
    files = list(given_as)
    shared = common_folder([file.parent for file in files])
    names = [path_within(shared, file.parent) + file.name for file in files]
    splits = _splits_of_files(names) if wanted.role != "references" else [""] * len(files)
    stems = collections.Counter(zip(splits, (file.stem for file in files), strict=True))
    metadata = [file.parent for file in files if file.name in _METADATA]
    top = root or common_folder([*metadata, *(path for path in paths if path.is_dir())])
    cursor, held = parquet.PhotoCursor(), {}
    for file, name, split in zip(files, names, splits, strict=True):
        mark = file.stem if stems[split, file.stem] == 1 else name.removesuffix(".tar")
        table = _open_table(file, mark, wanted, options, report, cursor)
        holds_photos = any(record.photo for record in table.records)
        folder = path_within(root, given_as[file]) if root and not holds_photos else ""
        if file.name in _METADATA:
            folder = path_within(top, file.parent)
            if file not in paths and not split:
                table = table._replace(records=with_folder_splits(table.records, "file_name"))
        records = [row._replace(split=row.split or split, folder=folder) for row in table.records]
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


def check_one_reading(folder: Path, options: ReadingOptions) -> None:
    """For a folder of photos that is to give its own captions."""
    files = _files_in(folder, options)
    metadata, packs = [f for f in files if f.name in _METADATA], packs_among(files)
    if not (metadata or packs or any(is_photo(file.name) for file in files)):
        raise UserError(f"{folder} holds no photos. Check the path, and that its disk is there.")
    sidecars = _sidecars(files, options)
    tables = _tables([file for file in files if file not in sidecars])
    found = [*sorted(sidecars)[:1], *metadata[:1]]
    if sidecars:  # which `caption --sidecars` may have written, beside the user's own table
        others = sidecars_among(files, {file.suffix.lower() for file in tables})
        found += [file for file in tables if file not in others and _may_hold_captions(file)]
    elif found or packs:
        found += filter(_is_of_captions, tables)
    elif not tables:
        xml = next((f" {file} {IS_XML}" for file in files if file.suffix.lower() == ".xml"), "")
        raise UserError(
            f"{folder} has no captions file, and no .txt, .caption or .json file beside each "
            f"photo. Give the captions with --captions.{xml}"
        )
    elif not _go_together(tables):
        found = tables
    if len(found) > 1:
        raise UserError(
            f"{folder}: the captions could be in {some_of(found)}. Say which with --captions; for "
            "a file beside each photo, give it the folder."
        )


def packs_among(files: Sequence[Path]) -> list[Path]:
    """Shards, or else Parquet files, unless the folder's photos lie loose."""
    tars, parquets = ([f for f in files if f.suffix == end] for end in (".tar", ".parquet"))
    packs = tars or [file for file in parquets if file.name not in _METADATA]
    # A picture or two may be the dataset card's.
    return packs if sum(is_photo(file.name) for file in files) <= 2 else []


def common_folder(folders: Sequence[Path]) -> Path:
    """Links are not followed, so that folders keep the names that the user sees."""
    whole = [os.path.normpath(folder.absolute()) for folder in folders or [Path()]]
    return Path(os.path.commonpath(whole))


def path_within(root: Path, folder: Path) -> str:
    """With a final "/"; or empty, for the root itself."""
    return "".join(f"{part}/" for part in Path(os.path.relpath(folder, root)).parts)


def files_read(places: Sequence[str], options: ReadingOptions) -> list[str]:
    """What the folders among `places` give their captions from: tables, names and endings."""
    found = set[str]()
    for folder in filter(Path.is_dir, (Path(place).expanduser() for place in places)):
        files = _files_in(folder, options)
        many = {*_sidecars(files, options), *packs_among(files)}
        found |= {file.suffix.lower() for file in many}
        for file in {*_files_of(folder, options)} - many - {folder}:
            path = f"./{file.relative_to(folder).as_posix()}"
            found.add(file.name if file.name in _METADATA else path)
    return sorted(found)


def _files_in(folder: Path, options: ReadingOptions) -> list[Path]:
    """Where some are of the kind that was read before, only those and the photos."""
    files, before = find_files(folder), options.read_before
    tables = {folder / name for name in before if name.startswith("./")}
    known = {file for file in files if file in tables or file.name in before}
    if not known and (sidecars_among(files, before) or packs_among(files)):
        known = {file for file in files if file.suffix.lower() in before}
    return [file for file in files if not known or file in known or is_photo(file.name)]


def _files_of(path: Path, options: ReadingOptions) -> list[Path]:
    """A folder of sidecars stands for itself."""
    files = _files_in(path, options) if path.is_dir() else []
    if _sidecars(files, options):
        return [path]
    tables = _tables(files) if any(is_photo(file.name) for file in files) else []
    metadata = [file for file in files if file.name in _METADATA]
    return metadata or packs_among(files) or (tables if _go_together(tables) else [path])


def _tables(files: Sequence[Path]) -> list[Path]:
    tables = [file for file in files if _TABLE.fullmatch(file.name)]
    return list(filter(_is_of_captions, tables)) or tables


def _is_of_captions(file: Path) -> bool:
    return "caption" in file.name.lower()


def _may_hold_captions(file: Path) -> bool:
    """Notes and settings do not, nor does the sidecar of a photo that is gone."""
    if file.suffix == ".json":
        photos = set(filter(is_photo, file.read_text("utf-8", "replace").split('"')))
        return _is_of_captions(file) or any(Path(p).stem[:40] not in file.stem for p in photos)
    return _is_of_captions(file) or file.suffix != ".txt"


def _go_together(tables: Sequence[Path]) -> bool:
    """One alone, or one for each split."""
    splits = set(splits_of_paths([file.name for file in tables], by_file=True)) - {""}
    return len(tables) == 1 or len(splits) == len(tables) > 0


def _sidecars(files: Sequence[Path], options: ReadingOptions) -> Collection[Path]:
    """JSON files often hold other things, so they yield to all that surely holds captions."""
    if (texts := sidecars_among(files, options.endings)) or options.ending or packs_among(files):
        return texts
    records = sidecars_among(files, [".json"])
    others = [f for f in files if f not in records and _TABLE.fullmatch(f.name)]
    has_rival = any(file.name in _METADATA or _is_of_captions(file) for file in others)
    return records if len(records) > 1 and not has_rival else ()


def _splits_of_files(names: Sequence[str]) -> list[str]:
    """Files that all have one split are a whole collection to be divided, unless called test."""
    splits = splits_of_paths(names, by_file=True)
    is_test = all(split_in_name(Path(name).name) == "test" for name in names)
    return splits if is_test or divide(splits) else [""] * len(names)


def _open_table(
    path: Path,
    mark: str,
    wanted: Wanted,
    options: ReadingOptions,
    report: ReadingReport,
    cursor: parquet.PhotoCursor,
) -> Table:
    if path.is_dir():
        return read_sidecars(path, _files_in(path, options), options, report)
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
    return (read_json_table if is_json(text) else read_lines)(path, text, wanted, report)
