"""From the colours that a file stores to the opaque sRGB that the encoders were trained on."""

import functools
import io
import itertools
import struct
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageChops, ImageCms, ImageFilter

from input_pipeline.photos.levels import Notify

_BACKDROPS = (255, 0, 128)  # shades of grey, the likeliest meant first
_ALIKE = 24  # a colour this close to the backdrop is lost in it
_MOST_LOST = 0.2  # of a shape's outline
_OUTLINE_SIDE = 256  # about what an encoder sees, at which a cut-out's fringe is gone
_SRGB_PRIMARIES, _PQ = (1, 2), 16  # codes of ITU-T H.273; 2 is "unspecified"
_WHITE_NITS = 203  # in HDR, by ITU-R BT.2408


def profile_of(image: Image.Image) -> bytes | None:
    """As an ICC profile, though cameras have two shorter ways to name one."""
    if profile := image.info.get("icc_profile"):
        return profile
    try:
        if codes := image.info.get("nclx_profile"):
            return _profile_from_codes(codes)
        if image.getexif().get_ifd(ExifTags.IFD.Interop)[ExifTags.Interop.InteropIndex] != "R03":
            return None
    except (KeyError, SyntaxError, ValueError, RuntimeError, struct.error):  # none, or sloppy ones
        return None
    import imagecodecs

    return imagecodecs.cms_profile("adobergb")


def in_srgb(image: Image.Image, profile: bytes, notify: Notify) -> Image.Image:
    """With its transparency. A profile that is broken, or is for other bands, is passed over."""
    shown = image.convert("RGBA") if image.has_transparency_data else image
    stored = shown.convert("CMYK" if image.mode == "CMYK" else "RGB")
    if profile[16:20] == b"GRAY" and not np.ptp(np.asarray(stored), axis=-1).any():
        stored = stored.convert("L")
    try:
        transform = _transform(profile, stored.mode)
    except (ImageCms.PyCMSError, OSError, TypeError):
        notify("a colour profile that cannot be used, so its colours are read as sRGB")
        return image
    if transform is None:
        return image
    converted = transform.apply(stored)
    if shown.mode == "RGBA":
        converted.putalpha(shown.getchannel("A"))
    return converted


def opaque(image: Image.Image, keep_white: bool) -> Image.Image:
    """On white, or on black or grey where white hides its shape, or if `keep_white` all of it."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    if keep_white and np.asarray(on_white := _on(255, image)).min() < 255 - _ALIKE:
        return on_white
    return _on(_backdrop(image), image)


def _on(shade: int, image: Image.Image) -> Image.Image:
    backdrop = Image.new("RGBA", image.size, (shade, shade, shade))
    return Image.alpha_composite(backdrop, image).convert("RGB")


def _backdrop(image: Image.Image) -> int:
    small = image.reduce(max(1, max(image.size) // _OUTLINE_SIDE))
    alpha = small.getchannel("A")
    half = np.asarray(alpha).max() / 2
    solid = alpha.point(lambda value: 255 * (value > half))
    is_outline = np.asarray(ImageChops.subtract(solid, solid.filter(ImageFilter.MinFilter(3)))) > 0
    outline = np.asarray(small)[is_outline, :3].astype(int)

    def lost(shade: int) -> float:
        count = np.count_nonzero(np.abs(outline - shade).max(axis=1) <= _ALIKE)
        return max(float(count), _MOST_LOST * len(outline))

    return min(_BACKDROPS, key=lost)


@functools.lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for the many profiles that are sRGB, whose photos then cost no time and stay exact."""
    srgb = ImageCms.createProfile("sRGB")
    transform = ImageCms.buildTransform(
        ImageCms.getOpenProfile(io.BytesIO(profile)), srgb, mode, "RGB"
    )
    colours = np.array([list(itertools.product(range(0, 256, 17), repeat=3))], np.uint8)
    chart = Image.fromarray(colours).convert(mode)
    change = ImageChops.difference(transform.apply(chart), chart.convert("RGB"))
    return transform if np.asarray(change).max() > 2 else None


def _profile_from_codes(codes: dict[str, Any]) -> bytes | None:
    """HEIF's. Every curve but PQ was made to look right on an ordinary screen."""
    is_pq = codes["transfer_characteristics"] == _PQ
    if codes["color_primaries"] in _SRGB_PRIMARIES and not is_pq:
        return None
    import imagecodecs

    signal = np.linspace(0, 1, 1024)
    light = np.where(signal > 0.04045, ((signal + 0.055) / 1.055) ** 2.4, signal / 12.92)
    if is_pq:
        root = signal ** (1 / 78.84375)
        nits = 1e4 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
        light = np.tanh(nits / _WHITE_NITS)  # which keeps the middle tones, and dims highlights
    white, *primaries = (
        (codes[f"color_primary_{name}_x"], codes[f"color_primary_{name}_y"], 1.0)
        for name in ("white", "red", "green", "blue")
    )
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=white,
        primaries=sum(primaries, ()),
        transferfunction=light.astype(np.float32),
    )
