"""The description that a photo carries, within it or in an XMP file beside it."""

import contextlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.conventions import CAMERA_STAMP
from input_pipeline.readers.photo_files import read_bytes

ENDING = ".xmp"
DESCRIPTION, ALT_TEXT = "Xmp.dc.description", "Xmp.iptc.AltTextAccessibility"
_IPTC_CAPTION, _EXIF_DESCRIPTION = "Iptc.Application2.Caption", "Exif.Image.ImageDescription"
DEFAULT_LANGUAGE = "x-default"
INSTALL = 'Descriptions in photos need Exiv2, which is under the GPL: pip install ".[metadata]"'


def is_installed() -> bool:
    return importlib.util.find_spec("exiv2") is not None


@contextlib.contextmanager
def using_exiv2() -> Iterator[Any]:
    """The library, whose errors become ValueError."""
    if not is_installed():
        raise UserError(INSTALL)
    import exiv2

    exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)
    try:
        yield exiv2
    except exiv2.Exiv2Error as error:
        raise ValueError(f"Exiv2 says: {error.message}") from None


def metadata_in(content: bytes) -> Any:
    """From bytes, since Exiv2 would fetch a name that looks like a link."""
    with using_exiv2() as exiv2:
        image = exiv2.ImageFactory.open(content)
        image.readMetadata()
        image.xmpData()
        return image


def sidecar_of(photo: Path) -> Path:
    """Most programs call it dog.jpg.xmp. Adobe's dog.xmp serves where only that exists."""
    ours = photo.with_name(photo.name + ENDING)
    usual = ours, photo.with_suffix(ENDING)
    found = (file for own in usual for file in (own, own.with_suffix(".XMP")) if file.exists())
    return next(found, ours)


def description_of(photo: Path) -> str:
    """The sidecar's, or else the photo's own, or "". Raises ValueError."""
    if (sidecar := sidecar_of(photo)).exists() and (content := read_bytes(sidecar)).strip():
        try:
            if text := _description_in(metadata_in(content)):
                return text
        except ValueError as error:
            raise ValueError(f"{sidecar.name} is damaged ({error})") from None
    content = read_bytes(photo)
    with using_exiv2() as exiv2:
        is_known = exiv2.ImageFactory.getType(content) != exiv2.ImageType.none
    return _description_in(metadata_in(content)) if is_known else ""


def texts_of(xmp: Any, key: str) -> dict[str, str]:
    """By language. Some programs write plain text where the standard has a list."""
    if key not in xmp:
        return {}
    value = xmp[key].value()
    return dict(value.items()) if hasattr(value, "items") else {DEFAULT_LANGUAGE: str(value)}


def _description_in(image: Any) -> str:
    texts = texts_of(image.xmpData(), DESCRIPTION)
    older = [
        data[key].toString()
        for data, key in ((image.iptcData(), _IPTC_CAPTION), (image.exifData(), _EXIF_DESCRIPTION))
        if key in data
    ]
    said = map(str.strip, (texts.get(DEFAULT_LANGUAGE, ""), *texts.values(), *older))
    return next((text for text in said if text and not CAMERA_STAMP.fullmatch(text)), "")
