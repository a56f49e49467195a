"""Decodes a photo of any kind into upright 8-bit RGB, as a viewer shows it."""

import contextlib
import functools
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from input_pipeline.photos import bands, levels
from input_pipeline.readers.records import Size

MAX_PIXELS = 150_000_000
# Pillow knows many more, some of which it hands to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "BMP", "GIF", "PPM")
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations
_TOO_LARGE = f"it is past the limit of {MAX_PIXELS:,} pixels"


def decode(
    photo: bytes | Image.Image, notify: levels.Notify = lambda _: None, version_1: bool = False
) -> Image.Image:
    """Raises ValueError, with the cause. `notify` hears of each choice that was made for the user.

    `version_1` reads deep and many-band files as the first recipes did: as Pillow has them.
    """
    with _reading():
        reads_bands = bands.is_installed() and not version_1
        content = photo if isinstance(photo, bytes) and reads_bands else b""
        image = photo if isinstance(photo, Image.Image) else None
        if content.startswith(bands.TIFF_MAGIC):
            image = bands.read_tiff(content, MAX_PIXELS, notify)
        if image is None:
            assert isinstance(photo, bytes)
            image = _open(io.BytesIO(photo))
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(_TOO_LARGE)
        if not image.width * image.height:
            raise ValueError("it has no pixels")
        image.load()
        if bands.is_deep_png(content):
            header, image = image.info, bands.read_deep_png(content, notify)
            image.info["exif"] = header.get("exif", b"")
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):  # which Pillow's own conversion would clip at 255
            values = np.asarray(image)
            image = Image.fromarray(
                levels.eight_bit_of_version_1(values, image.mode.startswith("I;16"))
                if version_1
                else levels.eight_bit(values, notify)
            )
        return _as_rgb(image)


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
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
