"""Finds the photos in folders, and gives each the name that a feature file knows it by."""

import contextlib
import io
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

from PIL import Image

from input_pipeline.errors import UserError, log, some_of
from input_pipeline.readers.image_names import is_photo, stem

MAX_FILE_BYTES = 2**30
FIT_MARK = ".fit"  # is in a folder that fit has made, whose files are no part of a collection
_TEXT = re.compile(r"(?i)\.(txt|caption|md|[ct]sv|jsonl?|ndjson|xlsx|parquet|tar|xmp)$")
# The thumbnails, bins and snapshots of Synology, QNAP, NetApp, Windows, macOS, Linux and Lightroom.
_HIDDEN = re.compile(
    r"(?is)\..*|@(eaDir|tmp|sharebin|Recycle|Recently-Snapshot|Transcode|__thumb)|[#~]snapshot"
    r"|#recycle|\$RECYCLE\.BIN|System Volume Information|__MACOSX|Network Trash Folder"
    r"|lost\+found|.*\.lrdata"
)


class Photo(NamedTuple):
    """A photo that has been found but not yet read."""

    name: str
    source: str | Callable[[], bytes]  # a file of its own; as a `Path` it would take 500 bytes

    def read(self) -> bytes:
        """Raises ValueError, with the cause."""
        return read_bytes(Path(self.source)) if isinstance(self.source, str) else self.source()


@runtime_checkable
class OpenFile(Protocol):
    def read(self) -> bytes: ...


AnyPhoto: TypeAlias = str | os.PathLike[str] | Image.Image | bytes | OpenFile
PHOTO_TYPES = (str, os.PathLike, Image.Image, bytes, bytearray, memoryview, OpenFile)


def as_photo(image: Any) -> Photo | Image.Image:
    """Of any of `PHOTO_TYPES`. An open file is read at once, and from its start as Pillow would."""
    if isinstance(image, Photo | Image.Image):
        return image
    if isinstance(image, str | os.PathLike):
        return photo_at(Path(image).expanduser())
    if isinstance(image, io.TextIOBase) or getattr(image, "closed", False):
        raise UserError('A photo\'s file is closed, or open as text. Open it with "rb".')
    with contextlib.suppress(OSError, AttributeError):  # a pipe has no start to go back to
        image.seek(0)
    name, content = getattr(image, "name", ""), image.read() if hasattr(image, "read") else image
    return Photo(printable(name) if isinstance(name, str) else "", lambda: bytes(content))


def photo_at(path: Path, name: str | None = None) -> Photo:
    return Photo(printable(name or str(path)), str(path))


def stamp_of(photo: str) -> list[str | int]:
    """Changes when the file does."""
    with contextlib.suppress(OSError):
        status = Path(photo).stat()
        return [photo, status.st_size, status.st_mtime_ns, status.st_mode]
    return [photo]


def find_files(folder: Path) -> list[Path]:
    """In all subfolders but hidden ones and a system's own, in the order of their names."""
    return sorted(_walk(folder), key=Path.as_posix)


def find_photos(folder: Path) -> list[Path]:
    if not folder.is_dir():
        cause = "is not a folder" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {cause}. Give the folder of photos.")
    return photos_among(find_files(folder), folder)


def list_photos(places: AnyPhoto | Iterable[AnyPhoto]) -> list[Any]:
    """With each folder's photos in its place. Paths are strings, which take the least memory."""
    photos: list[Any] = []
    for place in [places] if isinstance(places, PHOTO_TYPES) else places:
        if not isinstance(place, PHOTO_TYPES):
            kind = type(place).__name__
            raise UserError(f"A photo is a path, a PIL image, bytes or a file, not a {kind}.")
        if not isinstance(place, str | os.PathLike):
            photos.append(as_photo(place))
        elif not (path := Path(place).expanduser()).is_dir():
            if place is places and not path.exists():
                raise UserError(f"{path} does not exist. Give a photo, or a folder of them.")
            photos.append(str(path))
        elif found := find_photos(path):
            photos += map(str, found)
        else:
            raise UserError(f"{path} holds no photos, such as .jpg, .png or .heic. Check the path.")
    return photos


def photos_among(files: Sequence[Path], folder: Path) -> list[Path]:
    """Names the others, such as films and raw files, unless they are what captions come in."""
    others = [path for path in files if not (is_photo(path.name) or _TEXT.search(path.name))]
    if names := [path.relative_to(folder) for path in others]:
        log.info(f"{folder}: passing over files with no photo's ending: {some_of(names, 3)}")
    return [path for path in files if is_photo(path.name)]


def feature_keys(names: Sequence[str]) -> dict[str, str]:
    """Stems where they tell the photos apart, and otherwise paths, with "/" as in a URL."""
    stems = [posixpath.splitext(posixpath.basename(name))[0] for name in names]
    if len({stem(name) for name in names}) == len(names):
        return dict(zip(names, stems, strict=True))
    name_of: dict[str, str] = {}
    for name in names:
        if (other := name_of.setdefault(name.replace("/", "%2F"), name)) != name:
            raise UserError(f"{name} and {other} would be stored under one name. Rename one.")
    return {name: key for key, name in name_of.items()}


def _walk(folder: Path) -> Iterator[Path]:
    def report(error: OSError) -> None:
        log.warning(f"skipped the folder {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=report, followlinks=True):
        here = Path(parent)
        # A link back up the tree would be followed for ever.
        above = {path.resolve() for path in (here, *here.parents)}
        shown = [name for name in folders if not _HIDDEN.fullmatch(name)]
        shown = [name for name in shown if (here / name).resolve() not in above]
        folders[:] = [name for name in shown if not os.path.lexists(here / name / FIT_MARK)]
        yield from (here / name for name in files if name[0] != ".")


def read_bytes(path: Path, start: int = 0, size: int | None = None) -> bytes:
    """All of a file or a part, through a handle of its own, so that any thread may read it."""
    try:
        if (size := path.stat().st_size if size is None else size) > MAX_FILE_BYTES:
            raise ValueError(f"its {size:,} bytes are past the limit of {MAX_FILE_BYTES:,}")
        with path.open("rb") as file:
            if start:
                file.seek(start)
            return file.read(size if start else -1)
    except OSError as error:
        raise ValueError(f"it cannot be opened ({error.strerror})") from None


def printable(name: str) -> str:
    """Bytes of a file name that are not UTF-8 are spelled as in a URL."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", name)
