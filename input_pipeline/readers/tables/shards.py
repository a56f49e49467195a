"""WebDataset's tar shards as tables. The files of a sample share their name up to its first dot."""

import functools
import posixpath
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.image_names import is_photo
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import MAX_FILE_BYTES, photo_at
from input_pipeline.readers.plain_text import check_size, decode_text
from input_pipeline.readers.records import ReadingReport
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.folders import PHOTO, cells_of_sidecars, sidecar_ending
from input_pipeline.readers.tables.table import HeldPhoto, Record, Table


def read_shard(
    path: Path, mark: str, wanted: Wanted, options: ReadingOptions, report: ReadingReport
) -> Table:
    """Captions are in each sample's text file, or else under a key of its JSON.

    `mark` tells this shard from the others.
    """
    samples = _samples(path)
    endings = {ending for sample in samples.values() for ending in sample}
    has_captions = wanted.role != "names"
    text = sidecar_ending(endings - {".json"}, options, path) if has_captions else None

    def cells_of(ending: str, encoding: str) -> dict[str, dict[str, Any]]:
        members = {f"{path}, {key}": own[ending] for key, own in samples.items() if ending in own}
        texts = {at: decode_text(_content(path, own), encoding, at) for at, own in members.items()}
        return cells_of_sidecars(texts, ending, ending, options, report)

    of_text = cells_of(text, options.encoding) if text else {}
    of_json = cells_of(".json", "utf-8") if has_captions and (wanted.caption or not text) else None
    records = []
    for key, sample in samples.items():
        where = f"{path}, {key}"
        photos = [member for ending, member in sample.items() if is_photo(f"x{ending}")]
        photos = [photo for photo in photos if "." not in photo.name[len(key) + 1 :]] or photos
        if not photos:
            report.leave_out("samples with no photo", where)
        elif len(photos) > 1:
            report.bad_row(f"{where}: it has {len(photos)} photos. Mend that sample.")
        elif of_json is None or ".json" not in sample or where in of_json:
            cells = of_text.get(where, {text: []} if text else {}) | (of_json or {}).get(where, {})
            cells[PHOTO] = photo_at(path, posixpath.normpath(photos[0].name).lstrip("/")).name
            photo = HeldPhoto(mark, functools.partial(_read, path, photos[0]))
            records.append(Record(where, cells, photo=photo))
    return Table(records, image_head=PHOTO, caption_head=text)


def _samples(path: Path) -> dict[str, dict[str, tarfile.TarInfo]]:
    """Each sample's files, by their endings."""
    samples: dict[str, dict[str, tarfile.TarInfo]] = {}
    for member in _members(path):
        stem, dot, ending = posixpath.basename(member.name).partition(".")
        if member.isfile() and stem and dot:
            sample = samples.setdefault(member.name.removesuffix(dot + ending), {})
            if sample.setdefault(dot + ending.lower(), member) is not member:
                raise UserError(f"{path} holds {member.name} twice. Give each sample its own name.")
    return samples


def _members(path: Path) -> Iterator[tarfile.TarInfo]:
    try:
        with tarfile.open(path, "r:") as archive:
            yield from archive
    except tarfile.TarError as error:
        raise UserError(
            f"{path} cannot be read as a plain tar file ({error}). If it is compressed, "
            "decompress it, as gunzip does; otherwise download it again."
        ) from None


def _content(path: Path, member: tarfile.TarInfo) -> bytes:
    check_size(path, member.size)
    return _read(path, member)


def _read(path: Path, member: tarfile.TarInfo) -> bytes:
    """Through a handle of its own, so that any thread may read any photo."""
    if member.size > MAX_FILE_BYTES:
        raise ValueError(f"its {member.size:,} bytes are past the limit of {MAX_FILE_BYTES:,}")
    try:
        with path.open("rb") as file:
            file.seek(member.offset_data)
            return file.read(member.size)
    except OSError as error:
        raise ValueError(f"{path} cannot be opened ({error.strerror})") from None
