"""Decodes a photo of any kind into upright 8-bit RGB, as a viewer shows it."""

import contextlib
import functools
import io
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from input_pipeline.photos import bands
from input_pipeline.photos.levels import Levels, Notify, eight_bit, own_levels
from input_pipeline.readers.records import Size

MAX_PIXELS = 150_000_000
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


def decode(
    photo: bytes | Image.Image, notify: Notify = lambda _: None, levels: Levels = own_levels
) -> Image.Image:
    """Raises ValueError, with the cause. `notify` hears of each choice made for the user."""
    with _reading():
        content = photo if isinstance(photo, bytes) else b""
        image = photo if isinstance(photo, Image.Image) else None
        if content.startswith(bands.TIFF_MAGIC):
            image = bands.read_tiff(content, MAX_PIXELS, notify, levels)
        if image is None:
            image = _open(io.BytesIO(content))
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(_TOO_LARGE)
        if not image.width * image.height:
            raise ValueError("it has no pixels")
        image.load()
        turn = _turn(image)
        if bands.is_deep_png(content):
            image = bands.read_deep_png(content, levels)
        elif _is_deep(image):  # which Pillow's own conversion would clip at 255
            image = Image.fromarray(eight_bit(np.asarray(image), levels))
        image = _as_rgb(image)
        return image if turn is None else image.transpose(turn)


def may_be_deep(content: bytes) -> bool:
    """Whether `decode` may need levels, from the header alone. Raises ValueError."""
    if content.startswith(bands.TIFF_MAGIC) or bands.is_deep_png(content):
        return True
    with _reading():
        return _is_deep(_open(io.BytesIO(content)))


def upright_size(path: Path) -> Size:
    """The size that `decode` gives. Raises ValueError, with the cause."""
    with _reading():
        if path.suffix.lower() in (".tif", ".tiff"):  # many of which Pillow cannot open
            return decode(path.read_bytes()).size
        with _open(path) as image:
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


def _open(file: Path | io.BytesIO) -> Image.Image:
    return Image.open(file, formats=_formats())


@functools.cache
def _formats() -> tuple[str, ...]:
    # Pillow's warning starts below our limit, at sizes that phones produce.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise ValueError(f"it is damaged, or none of {', '.join(_formats())}") from None
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    except Exception as error:  # each decoder has errors of its own
        cause = " ".join(str(error).split())
        is_ours = isinstance(error, ValueError) and cause.startswith("it ")
        raise ValueError(cause if is_ours else f"it cannot be decoded ({cause:.160})") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
