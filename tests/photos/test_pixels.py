import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from input_pipeline.photos.pixels import decode, upright_size
from tests.photos.studio import draw

PHOTO = draw()
GREY = np.asarray(PHOTO.convert("L"))
# What a camera stores for each EXIF orientation, so that a viewer shows the pixels upright.
AS_STORED = {
    2: np.fliplr,
    3: lambda pixels: pixels[::-1, ::-1],
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def encoded(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def assert_shows(content, expected):
    found = decode(content)
    assert (found.mode, found.size) == ("RGB", expected.size)
    assert np.abs(np.asarray(found, int) - np.asarray(expected.convert("RGB"))).mean() < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_every_format_comes_out_upright(kind, tmp_path):
    pillow_heif.register_heif_opener()
    assert_shows(encoded(PHOTO, kind), PHOTO)
    for orientation, as_stored in AS_STORED.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        content = encoded(Image.fromarray(as_stored(np.asarray(PHOTO))), kind, exif=exif.tobytes())
        assert_shows(content, PHOTO)
        assert_shows(Image.open(io.BytesIO(content)), PHOTO)
        (tmp_path / "photo").write_bytes(content)
        assert upright_size(tmp_path / "photo") == PHOTO.size


def test_sloppy_tags_do_not_stop_a_photo():
    # An orientation of 6, and a resolution that is text where it should be a fraction.
    tags = struct.pack("<HHIIHHI4s", 274, 3, 1, 6, 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert_shows(encoded(Image.fromarray(np.rot90(np.asarray(PHOTO))), "JPEG", exif=exif), PHOTO)
    assert_shows(encoded(PHOTO, "PNG", exif=b"Exif\0\0not tags"), PHOTO)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_keeps_its_colours(kind):
    assert_shows(encoded(PHOTO.convert("CMYK"), kind), PHOTO)


def test_a_palette_keeps_its_colours():
    assert_shows(encoded(PHOTO.quantize(64), "PNG"), PHOTO)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (GREY, "JPEG"),
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 257, "TIFF"),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "TIFF"),
        (GREY.astype(np.int32) * 257, "TIFF"),
        (GREY.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_grey_of_any_depth_keeps_its_shades(values, kind):
    assert_shows(encoded(Image.fromarray(values), kind), Image.fromarray(GREY))


def test_what_is_transparent_is_white():
    expected, cut_out = PHOTO.copy(), PHOTO.convert("RGBA")
    expected.paste("white", (32, 0, 64, 48))
    cut_out.paste((0, 0, 0, 0), (32, 0, 64, 48))
    assert_shows(encoded(cut_out, "PNG"), expected)
    assert_shows(encoded(cut_out.quantize(64), "PNG"), expected)
    assert_shows(encoded(cut_out.convert("LA"), "PNG"), expected.convert("L"))


def png_that_claims(width, height):
    content = encoded(PHOTO, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (b"<html>Not found</html>", "none of JPEG"),
        (encoded(PHOTO, "EPS"), "none of JPEG"),
        (encoded(PHOTO, "JPEG", quality=99)[:-200], "truncated"),
        (png_that_claims(13_000, 13_000), "limit of 150,000,000 pixels"),
        (png_that_claims(90_000, 90_000), "limit of 150,000,000 pixels"),
    ],
    ids=["empty", "page", "postscript", "truncated", "large", "absurd"],
)
def test_a_bad_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(ValueError, match=cause):
        decode(content)
