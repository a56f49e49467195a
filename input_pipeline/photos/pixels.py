"""Decodes a photo of any kind into upright 8-bit sRGB, as a viewer shows it."""

import contextlib
import functools
import io
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from input_pipeline.errors import UserError
from input_pipeline.photos import bands, colours
from input_pipeline.photos.levels import Levels, Notify, eight_bit, own_levels
from input_pipeline.readers.records import Size

MAX_PIXELS = 150_000_000
_SHRINK = 4  # a JPEG may have this many times more, and is then decoded at sides this much shorter
# Pillow knows many more, some of which it hands to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "BMP", "GIF", "PPM")
_TURNS: dict[object, Image.Transpose] = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = [_TURNS[orientation] for orientation in (5, 6, 7, 8)]
_TOO_LARGE = f"it is past the limit of {MAX_PIXELS:,} pixels"
_JPEGS, _JPEG_END = ("JPEG", "MPO"), b"\xff\xd9"
_FULL_SIZE = "full_size"
# A caller's image is read from its file when first used, and others may share the image or file.
_CALLERS_FILES = threading.Lock()


def decode(
    photo: bytes | Image.Image,
    notify: Notify = lambda _: None,
    levels: Levels = own_levels,
    raw_colours: bool = False,
    enough: int = 0,
) -> Image.Image:
    """Raises ValueError, with the cause. `notify` hears of each choice made for the user.

    `raw_colours` passes over the colour profile, and keeps a white backdrop unless all is lost.
    A JPEG is decoded at a fraction of its size, where that leaves `enough` pixels a side.
    """
    with _reading():
        content = photo if isinstance(photo, bytes) else b""
        image = photo if isinstance(photo, Image.Image) else None
        if content.startswith(bands.TIFF_MAGIC):
            image = bands.read_tiff(content, MAX_PIXELS, notify, levels)
        if image is None:
            with _needing(2**28):  # WebP takes its memory before it tells its size
                image = _open(io.BytesIO(content))
        size, pixels = image.size, image.width * image.height
        with contextlib.nullcontext() if content else _CALLERS_FILES, _needing(8 * pixels):
            is_jpeg = content and image.format in _JPEGS
            image = _load_jpeg(content, enough) if is_jpeg else _load(image)
            turn, profile = _turn(image), None if raw_colours else colours.profile_of(image)
        if bands.is_deep_png(content):
            image = bands.read_deep_png(content, levels)
        elif _is_deep(image):  # which Pillow's own conversion would clip at 255
            image = Image.fromarray(eight_bit(np.asarray(image), levels))
        image = colours.in_srgb(image, profile, notify) if profile else image
        image = colours.opaque(image, keep_white=raw_colours)
        image = image if turn is None else image.transpose(turn)
        image.info = {}
        if image.width * image.height < pixels:
            image.info[_FULL_SIZE] = size[::-1] if turn in _QUARTER_TURNS else size
        return image


def full_size(decoded: Image.Image) -> Size:
    """In the file's own pixels, of which a large JPEG has more than were decoded."""
    return decoded.info.get(_FULL_SIZE, decoded.size)


@contextlib.contextmanager
def memory_for(name: object) -> Iterator[None]:
    """The photo is sound, so the work stops rather than go on without it."""
    try:
        yield
    except MemoryError:
        raise UserError(
            f"The machine ran out of memory in reading {name or 'a photo'}. Free some memory, or "
            "make the largest photos smaller, and run this again."
        ) from None


def may_be_deep(content: bytes) -> bool:
    """Whether `decode` may need levels, from the header alone. Raises ValueError."""
    if content.startswith(bands.TIFF_MAGIC) or bands.is_deep_png(content):
        return True
    with _reading():
        return _is_deep(_open(io.BytesIO(content)))


def upright_size(path: Path) -> Size:
    """The `full_size` of what `decode` gives. Raises ValueError, with the cause."""
    with memory_for(path), _reading():
        if path.suffix.lower() in (".tif", ".tiff"):  # many of which Pillow cannot open
            return decode(path.read_bytes()).size
        with path.open("rb") as file:
            image = _open(file)
            is_turned = _turn(image) in _QUARTER_TURNS and image.format != "TIFF"
            return image.size[::-1] if is_turned else image.size


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Pillow's `exif_transpose` also writes the other tags anew, and fails on a sloppy one."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation))
    except (SyntaxError, struct.error):  # tags that no viewer can read either
        return None


def _open(file: IO[bytes]) -> Image.Image:
    """`Image.open` has a limit of pixels below what phones produce, set for the whole process."""
    start = file.read(16)
    for factory, accepts in map(Image.OPEN.__getitem__, _formats()):
        with contextlib.suppress(SyntaxError, IndexError, TypeError, struct.error):
            if accepts and accepts(start) is True:
                file.seek(0)
                return factory(file, "")
    raise ValueError(f"it is damaged, or none of {', '.join(_formats())}")


def _load(image: Image.Image) -> Image.Image:
    if (pixels := image.width * image.height) > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)
    if not pixels:
        raise ValueError("it has no pixels")
    image.load()
    return image


def _load_jpeg(content: bytes, enough: int) -> Image.Image:
    """One that lacks only its end marker gives the same picture whatever bytes follow it."""

    def load(ending: bytes) -> Image.Image:
        image = _open(io.BytesIO(content + ending))
        if (pixels := image.width * image.height) <= MAX_PIXELS and enough:
            image.draft(None, (enough, enough))
        elif MAX_PIXELS < pixels <= _SHRINK * MAX_PIXELS:
            image.draft(None, (image.width // _SHRINK, image.height // _SHRINK))
        return _load(image)

    try:
        return load(b"")
    except OSError:
        # Given the marker, libjpeg makes up all that is missing. Only a progressive file needs it.
        content, end = content.removesuffix(b"\xff"), _JPEG_END * _has_all_scans(content)
        with contextlib.suppress(OSError):
            zeros, ones = (load(byte * 8 + end) for byte in (b"\x00", b"\xff\x00"))
            if zeros.tobytes() == ones.tobytes():
                return zeros
        raise


def _has_all_scans(content: bytes) -> bool:
    """Whether it is a progressive JPEG with a scan for the last bit of each coefficient."""
    _, is_progressive, frame = content.rpartition(b"\xff\xc2")
    scans = [
        scan[3 : scan[1]] for scan in frame.split(b"\xff\xda")[1:] if scan[1:] and scan[scan[1] :]
    ]
    # A scan's header has two bytes for each band, its first and last coefficients, and their bits.
    done = sum((len(s) - 3) // 2 * (s[-2] - s[-3] + 1) for s in scans if s[3:] and not s[-1] & 15)
    return bool(is_progressive and done and done == 64 * frame[7])


@contextlib.contextmanager
def _needing(memory: int) -> Iterator[None]:
    """Most decoders report a lack of memory as they do a damaged file."""
    try:
        yield
    except (OSError, RuntimeError, ValueError, EOFError) as error:
        if not _is_ours(error):
            np.empty(memory, np.uint8)  # which raises MemoryError, if that is the cause
        raise


def _is_ours(error: Exception) -> bool:
    return isinstance(error, ValueError) and str(error).startswith("it ")


@functools.cache
def _formats() -> tuple[str, ...]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    except Exception as error:  # each decoder has errors of its own
        cause = " ".join(str(error).split()) or type(error).__name__
        raise ValueError(
            cause if _is_ours(error) else f"it cannot be decoded ({cause:.160})"
        ) from None
