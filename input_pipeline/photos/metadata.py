"""Writes a caption as a photo's XMP description and alt text, and changes nothing else."""

import io
import struct
from pathlib import Path
from typing import Any

import tifffile
from PIL import Image, JpegImagePlugin

from input_pipeline.json_files import replace_durably
from input_pipeline.readers.descriptions import (
    ALT_TEXT,
    DEFAULT_LANGUAGE,
    DESCRIPTION,
    metadata_in,
    sidecar_of,
    texts_of,
    using_exiv2,
)
from input_pipeline.readers.photo_files import read_bytes

_WRITABLE = ("image/jpeg", "image/png", "image/webp", "image/tiff")
_MP_ENTRIES, _MP_SEGMENT = 0xB002, b"MPF\0"


def write_sidecar(photo: Path, caption: str, replaces: bool) -> None:
    """Raises ValueError. A sidecar that exists keeps all else that it says."""
    sidecar = sidecar_of(photo)
    with using_exiv2() as exiv2:
        # Exiv2's own writer of sidecars also rewrites their dates and other fields of Exif's.
        holder = exiv2.ImageFactory.create(exiv2.ImageType.jpeg)
        if sidecar.exists() and (content := read_bytes(sidecar)).strip():
            holder.setXmpPacket(content.decode("utf-8-sig"))
        _describe(holder.xmpData(), caption, replaces)
        failed, packet = exiv2.XmpParser.encode(holder.xmpData())
    if failed:
        raise ValueError(f"Exiv2 cannot write what {sidecar.name} holds")
    replace_durably(sidecar, packet.encode())


def embed(photo: Path, caption: str, replaces: bool) -> None:
    """Raises ValueError, and then the photo is as it was."""
    image = metadata_in(before := read_bytes(photo))
    if image.mimeType() not in _WRITABLE:
        raise ValueError("only a JPEG, PNG, WebP or TIFF can hold it; use --metadata sidecar")
    with using_exiv2():
        _describe(image.xmpData(), caption, replaces)
        image.writeMetadata()
        after = _with_pictures_found(before, bytes(image.data()))
    written = metadata_in(after)
    is_there = texts_of(written.xmpData(), DESCRIPTION).get(DEFAULT_LANGUAGE) == caption
    if not is_there or not _other_fields(metadata_in(before)) <= _other_fields(written):
        raise ValueError("its other metadata would change; use --metadata sidecar")
    if image.mimeType() == "image/tiff" and _pages(before) != _pages(after):
        raise ValueError("Exiv2 would lose some of its pages; use --metadata sidecar")
    replace_durably(photo, after)
    if replaces and sidecar_of(photo).exists():  # which programs believe before the photo
        write_sidecar(photo, caption, replaces)


def _pages(tiff: bytes) -> list[object]:
    with tifffile.TiffFile(io.BytesIO(tiff)) as file:
        return [(page.databytecounts, len(page.subifds or ())) for page in file.pages]


def _describe(xmp: Any, caption: str, replaces: bool) -> None:
    with using_exiv2() as exiv2:
        for key in (DESCRIPTION, ALT_TEXT):
            texts = texts_of(xmp, key)
            if key == DESCRIPTION or replaces or not any(texts.values()):
                # The default is by custom a copy of one language's text, and both must change.
                old = texts.get(DEFAULT_LANGUAGE)
                texts = {language: caption if t == old else t for language, t in texts.items()}
                xmp[key] = exiv2.LangAltValue(texts | {DEFAULT_LANGUAGE: caption})


def _other_fields(image: Any) -> set[tuple[str, str]]:
    """But for those that only say where something lies in the file."""
    fields = (
        field for data in (image.xmpData(), image.iptcData(), image.exifData()) for field in data
    )
    ours = (DESCRIPTION, ALT_TEXT, "Exif.Image.XMLPacket")
    places = ("Offset", "Offsets", "Tag", "SubIFDs", "JPEGInterchangeFormat", ".MakerNote")
    return {
        (field.key(), field.toString())
        for field in fields
        if not (field.key().startswith(ours) or field.key().endswith(places))
    }


def _with_pictures_found(before: bytes, after: bytes) -> bytes:
    """A phone's JPEG lists where its further pictures lie, such as an HDR map. Exiv2 moves them."""
    if not before.startswith(b"\xff\xd8") or _MP_SEGMENT not in before:
        return after
    old, new = (JpegImagePlugin.JpegImageFile(io.BytesIO(content)) for content in (before, after))
    if not (index := old.info.get("mp")):
        return after
    order, growth = ">" if index.startswith(b"MM") else "<", len(after) - len(before)
    shift = growth - (new.info["mpoffset"] - old.info["mpoffset"])
    directory = Image.Exif()
    directory.load(index)
    entries = directory[_MP_ENTRIES]
    moved = b"".join(
        struct.pack(f"{order}4L", kind, *((size, at + shift) if at else (size + growth, 0)), rest)
        for kind, size, at, rest in struct.iter_unpack(f"{order}4L", entries)
    )
    return after.replace(index, index.replace(entries, moved), 1)
