"""One walk of a folder, which decides where its captions are."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import some_of
from input_pipeline.readers import descriptions
from input_pipeline.readers.conventions import METADATA_FILES, TABLE_FILE
from input_pipeline.readers.image_names import is_photo
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import find_files
from input_pipeline.readers.plain_text import IS_XML
from input_pipeline.readers.records import splits_of_paths
from input_pipeline.readers.tables.sidecars import sidecars_among

_PROBED = 50  # photos are opened, to see whether they carry descriptions


class Folder(NamedTuple):
    """Its captions are in `sidecars`, in `tables` or in the photos' metadata, and only in one."""

    path: Path
    photos: list[Path]
    others: list[Path]  # all its other files
    packs: list[Path]  # shards or Parquet files, which hold photos
    sidecars: list[Path]
    tables: list[Path]
    doubt: str  # why it cannot give its captions unless --captions names it, or empty
    has_descriptions: bool = False


def survey(path: Path, options: ReadingOptions) -> Folder:
    """The first of these: text sidecars, Hugging Face's metadata, packs, JSON sidecars, tables.

    Failing all of them, the photos' own descriptions.
    """
    files = find_files(path)
    photos = [file for file in files if is_photo(file.name)]
    others = [file for file in files if not is_photo(file.name)]
    beside = sidecars_among(others, photos)
    tars, parquets = ([f for f in others if f.suffix == end] for end in (".tar", ".parquet"))
    # A picture or two may be the dataset card's.
    packs = [f for f in tars or parquets if f.name not in METADATA_FILES and len(photos) <= 2]
    # Where some are what was read before, those that have come since do not count.
    before = options.read_before
    paths = {path / name for name in before if name.startswith("./")}
    known = [file for file in others if file in paths or file.name in before]
    known = known or [file for file in (*beside, *packs) if file.suffix.lower() in before]
    is_known, known = bool(known), known or others
    ours = [f for f in others if f not in beside and TABLE_FILE.fullmatch(f.name) and _is_ours(f)]
    newer = [f for f in others if f.suffix in {k.suffix for k in known} and f not in ours]
    known = newer if paths.intersection(known) and _go_together(newer) else known

    sidecars = [file for file in known if file in beside and file.suffix.lower() in options.endings]
    records = [file for file in known if file in beside and file.suffix.lower() == ".json"]
    metadata = [file for file in known if file.name in METADATA_FILES]
    whole = metadata or sorted(set(packs).intersection(known), key=Path.as_posix)
    tables = [f for f in known if TABLE_FILE.fullmatch(f.name) and f.name not in METADATA_FILES]
    named = [f for f in tables if not (f in beside or f in ours) and "caption" in f.name.lower()]
    # JSON files often hold other things, so they yield to all that surely holds captions.
    if len(records) > 1 and not (sidecars or whole or named or options.ending):
        sidecars = records
    if sidecars:  # which `caption --sidecars` may have written, beside the user's own table
        rivals = named or [f for f in tables if f not in beside and _may_hold_captions(f)]
        readings, tables = [sidecars[0], *metadata[:1], *rivals], []
    elif whole:
        readings, tables = [whole[0], *(file for file in named if file not in whole)], whole
    else:
        tables = (named or tables) if photos else []
        readings, tables = (tables[:1], tables) if _go_together(tables) else (tables, [])
    empty = f"{path} holds no photos. Check the path, and that its disk is there."
    was_read = descriptions.ENDING in before and not (options.ending or is_known)
    is_named = was_read or options.ending == descriptions.ENDING
    if photos and (is_named or (not (readings or options.ending) and _any_description(photos))):
        return Folder(path, photos, others, packs, [], [], "", has_descriptions=True)
    doubt = _doubt(path, readings, others) if photos or whole else empty
    if not doubt and (own := next((file for file in tables if file in ours), None)):
        doubt = f"{own} is what `caption` wrote. Name your captions, or this file, with --captions."
    return Folder(path, photos, others, packs, sidecars, tables, doubt)


def _any_description(photos: Sequence[Path]) -> bool:
    for photo in photos[:: -(-len(photos) // _PROBED)] if descriptions.is_installed() else ():
        with contextlib.suppress(ValueError):
            if descriptions.description_of(photo):
                return True
    return False


def _is_ours(table: Path) -> bool:
    with table.open("rb") as file:
        return re.search(rb"familiar\W.*familiarity", file.readline(2**16)) is not None


def _doubt(path: Path, readings: Sequence[Path], files: Sequence[Path]) -> str:
    if len(readings) > 1:
        return (
            f"{path}: the captions could be in {some_of(readings)}. Say which with --captions; for "
            "a file beside each photo, give it the folder."
        )
    if not readings:
        xml = next((f" {file} {IS_XML}" for file in files if file.suffix.lower() == ".xml"), "")
        return (
            f"{path} has no captions file, and no .txt, .caption or .json file beside each "
            "photo. Give the captions with --captions, or for descriptions in the photos' "
            f"metadata, pass --sidecar-ending .xmp.{xml}"
        )
    return ""


def _may_hold_captions(file: Path) -> bool:
    """Notes and settings do not, nor does the sidecar of a photo that is gone."""
    if file.suffix == ".json":
        photos = set(filter(is_photo, file.read_text("utf-8", "replace").split('"')))
        return any(Path(photo).stem[:40] not in file.stem for photo in photos)
    return file.suffix != ".txt"


def _go_together(tables: Sequence[Path]) -> bool:
    """One alone, or one for each split."""
    splits = set(splits_of_paths([file.name for file in tables], by_file=True)) - {""}
    return len(tables) == 1 or len(splits) == len(tables)


def common_folder(folders: Sequence[Path]) -> Path:
    """Links are not followed, so that folders keep the names that the user sees."""
    whole = [os.path.normpath(folder.absolute()) for folder in folders or [Path()]]
    return Path(os.path.commonpath(whole))


def path_within(root: Path, folder: Path) -> str:
    """With a final "/"; or empty, for the root itself."""
    return "".join(f"{part}/" for part in Path(os.path.relpath(folder, root)).parts)
