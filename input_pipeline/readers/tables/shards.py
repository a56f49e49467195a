"""WebDataset's tar shards as tables: each is a packed folder of photos and their sidecars."""

import dataclasses
import functools
import posixpath
import tarfile
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import is_photo
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import read_bytes
from input_pipeline.readers.plain_text import check_size, decode_text
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.sidecars import read_sidecars
from input_pipeline.readers.tables.table import HeldPhoto, Table


def read_shard(
    path: Path, mark: str, wanted: Wanted, options: ReadingOptions, report: ReadingReport
) -> Table:
    """A column that the user names is a key of the samples' JSON. `mark` tells shards apart."""
    members = _members(path)
    # A sample's files share their name up to its first dot, so 7.seg.png is a mask of 7.jpg.
    photos = [file for file in members if is_photo(file.name)]
    samples = {photo.with_suffix("") for photo in photos}
    photos = [
        p for p in photos if "." not in p.stem or p.parent / p.name.split(".")[0] not in samples
    ]
    texts = [file for file in members if wanted.role != "names" and not is_photo(file.name)]
    if wanted.caption and not options.ending and any(file.suffix == ".json" for file in texts):
        options = dataclasses.replace(options, sidecar_ending=".json")

    def read(file: Path) -> bytes:
        return read_bytes(path, members[file].offset_data, members[file].size)

    def text_of(file: Path, encoding: str) -> str:
        check_size(path, members[file].size)
        return decode_text(read(file), encoding, file)

    table = read_sidecars(path, photos, texts, text_of, options, report)
    held = (HeldPhoto(mark, functools.partial(read, file)) for file in photos)
    records = [row._replace(photo=photo) for row, photo in zip(table.records, held, strict=True)]
    return table._replace(records=records)


def _members(path: Path) -> dict[Path, tarfile.TarInfo]:
    """By the paths that they would have, were the shard a folder."""
    members: dict[Path, tarfile.TarInfo] = {}
    try:
        with tarfile.open(path, "r:") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                file = path / posixpath.normpath(member.name).lstrip("/")
                if members.setdefault(file, member) is not member:
                    raise UserError(f"{path} holds {member.name} twice. Give each its own name.")
    except tarfile.TarError as error:
        raise UserError(
            f"{path} cannot be read as a plain tar file ({error}). If it is compressed, "
            "decompress it, as gunzip does; otherwise download it again."
        ) from None
    return {file: member for file, member in members.items() if not file.name.startswith(".")}
