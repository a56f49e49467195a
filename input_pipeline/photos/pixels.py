"""Decodes a photo of any kind into upright 8-bit RGB, as a viewer shows it."""

import contextlib
import functools
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from input_pipeline.readers.records import Size

MAX_PIXELS = 150_000_000
# Pillow knows many more, some of which it hands to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "BMP", "GIF", "PPM")
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations
_TOO_LARGE = f"it is past the limit of {MAX_PIXELS:,} pixels"


def decode(photo: bytes | Image.Image) -> Image.Image:
    """Raises ValueError, with the cause."""
    with _reading():
        image = _open(io.BytesIO(photo)) if isinstance(photo, bytes) else photo
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(_TOO_LARGE)
        if not image.width * image.height:
            raise ValueError("it has no pixels")
        image.load()
        return _as_rgb(ImageOps.exif_transpose(image))


def upright_size(path: Path) -> Size:
    """The size that `decode` gives, from the header alone. Raises ValueError, with the cause."""
    with _reading(), _open(path) as image:
        is_turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        # Pillow turns a TIFF's size itself.
        return image.size[::-1] if is_turned and image.format != "TIFF" else image.size


def _open(file: Path | io.BytesIO) -> Image.Image:
    return Image.open(file, formats=_formats())


@functools.cache
def _formats() -> tuple[str, ...]:
    # Pillow's warning starts below our limit, at sizes that phones produce.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    with contextlib.suppress(ImportError):  # it comes with the photos extra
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
    if image.mode.startswith(("I", "F")):
        image = _eight_bit_grey(image)
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which leaves a 16-bit photo all white."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    # Only 16-bit files say what white is. For the others, it is the first usual one that fits.
    usual = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535, values.max())
    white = next(white for white in usual if white >= values.max())
    return Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
