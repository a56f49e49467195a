"""TIFFs, and deep PNGs. Pillow cannot read many of them, and cuts others to their top 8 bits."""

import io
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from input_pipeline.photos.levels import Levels, Notify, eight_bit

MAX_BYTES = 2**30  # of all bands, unpacked
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_MAGIC = b"\x89PNG"
_DEEP_PNG_KINDS = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # 16 bits of RGB, grey and alpha, RGBA
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE = range(4)  # TIFF's photometric interpretations
_Y_CB_CR, _JPEG = 6, 7  # another, and the compression that is decoded from it into RGB
_PREMULTIPLIED, _STRAIGHT = 1, 2  # its kinds of alpha
_NO_DATA_TAG = 42113  # GDAL's
_MOST_BANDS_AS_COLUMNS = 16


def is_deep_png(content: bytes) -> bool:
    return content.startswith(_PNG_MAGIC) and content[24:26] in _DEEP_PNG_KINDS


def read_deep_png(content: bytes, levels: Levels) -> Image.Image:
    import imagecodecs

    values = imagecodecs.png_decode(content)
    colours = 1 if values.shape[2] == 2 else 3
    shown = eight_bit(values[..., :colours], levels)
    if values.shape[2] == colours:
        return _image(shown)
    return _image(shown, (values[..., -1] >> 8).astype(np.uint8))


def read_tiff(
    content: bytes, max_pixels: int, notify: Notify, levels: Levels
) -> Image.Image | None:
    """Its first page; or None where its colours, such as CMYK, are left to Pillow."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        if not file.pages:
            raise ValueError("it is damaged, or a TIFF with no page")
        page = stored = file.pages.first
        # tifffile itself, given [height, width, bands], writes a page for each row.
        shape: tuple[int, ...] = file.series[0].shape if file.is_shaped else ()
        if len(shape) == 3 and page.ndim == 2 and shape[2] <= _MOST_BANDS_AS_COLUMNS < shape[0]:
            stored = file.series[0]
        elif page.imagedepth > 1:
            raise ValueError("it is a volume. Save the slice that you want as a picture")
        else:
            if any(not p.aspage().subfiletype & 0b101 for p in file.pages[1:]):  # previews, masks
                notify("several pages, of which only the first is read")
            if page.photometric > _PALETTE and not _is_jpeg(page):
                return None
        if page.imagewidth * page.imagelength > max_pixels or stored.nbytes > MAX_BYTES:
            raise ValueError(
                f"it is past the limit of {max_pixels:,} pixels, or {MAX_BYTES:,} bytes unpacked"
            )
        if page.dtype is None or page.dtype.kind not in "buif":
            raise ValueError(f"it holds {page.dtype} values. Save it as an ordinary picture")
        values = stored.asarray()
        values = np.moveaxis(values, 0, -1) if page.axes == "SYX" else np.atleast_3d(values)
        image = _picture(values, page, notify, levels)
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        image.info["icc_profile"] = page.iccprofile
        return image


def _is_jpeg(page: Any) -> bool:
    return (page.photometric, page.compression) == (_Y_CB_CR, _JPEG)


def _picture(values: np.ndarray, page: Any, notify: Notify, levels: Levels) -> Image.Image:
    if page.photometric == _PALETTE:
        colours = page.colormap.T
        colours = colours >> 8 if colours.max() > 255 else colours  # some programs write 8 bits
        return _image(colours.astype(np.uint8).take(values[..., 0], axis=0))
    if page.bitspersample in (1, 2, 4):
        values = values.astype(np.uint8) * (255 // (2**page.bitspersample - 1))
    bands, alpha = values.shape[2], None
    kind = page.extrasamples[-1] if bands in (2, 4) and page.extrasamples else 0
    if kind in (_PREMULTIPLIED, _STRAIGHT) and _looks_like_alpha(values[..., -1]):
        opacity = values[..., -1] / np.float32(values[..., -1].max())
        alpha, bands = (255 * opacity.clip(0)).round().astype(np.uint8), bands - 1
    if bands == 2:
        notify("2 bands, of which the first is read as grey")
    elif bands > 3 or (bands == 3 and page.photometric < _RGB):
        notify(f"{bands} bands, of which the first three are read as red, green and blue")
    no_data = page.tags.valueof(_NO_DATA_TAG)
    no_data = float(no_data) if no_data else None
    shown = eight_bit(values[..., : 3 if bands >= 3 else 1], levels, no_data)
    shown = 255 - shown if page.photometric == _WHITE_IS_ZERO else shown
    return _image(shown, alpha, kind == _PREMULTIPLIED)


def _looks_like_alpha(band: np.ndarray) -> bool:
    """Many programs call any fourth band alpha, even infrared. True alpha is mostly 0 or full."""
    extremes = np.count_nonzero((band == 0) | (band == band.max()))
    return bool(2 * extremes > band.size and band.any())


def _image(
    shown: np.ndarray, alpha: np.ndarray | None = None, is_premultiplied: bool = False
) -> Image.Image:
    colours = np.broadcast_to(shown, (*shown.shape[:2], 3))
    if alpha is None:
        return Image.fromarray(np.ascontiguousarray(colours))
    mode, pixels = "RGBa" if is_premultiplied else "RGBA", np.dstack([colours, alpha])
    return Image.frombytes(mode, alpha.shape[::-1], pixels.tobytes()).convert("RGBA")
