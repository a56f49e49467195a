import io
import struct
import subprocess
import sys
import time
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageFile

from input_pipeline.photos.batches import in_threads
from input_pipeline.photos.extractor import Extractor
from input_pipeline.photos.pixels import decode, full_size, upright_size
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


def test_a_large_jpeg_is_decoded_small_unless_a_stored_extractor_had_it_whole():
    large, exif = PHOTO.resize((1400, 2000)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    content = encoded(Image.fromarray(AS_STORED[6](np.asarray(large))), "JPEG", exif=exif)
    whole, small = (
        Extractor(None, **stored).decode(content, print, 224) for stored in ({"version": 4}, {})
    )
    assert whole.tobytes() == decode(content).tobytes()
    assert (small.size, full_size(small)) == ((350, 500), large.size)
    assert np.abs(np.asarray(small, int) - np.asarray(large.reduce(4))).mean() < 3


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


def logo(*inks):
    """A bar of each ink, on a transparent canvas that hides the first."""
    image = Image.new("RGBA", (600, 400), (*inks[0][:3], 0))
    for number, ink in enumerate(inks):
        image.paste(ink, (100, 50 + 150 * number, 500, 150 + 150 * number))
    return image


WHITE, BLACK = (255, 255, 255), (0, 0, 0)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF", "TIFF"])
@pytest.mark.parametrize(
    "inks",
    [[WHITE], [(240, 240, 235)], [BLACK], [WHITE, (200, 0, 0)], [WHITE, BLACK]],
    ids=["white", "cream", "black", "white and red", "white and black"],
)
def test_every_part_of_a_shape_stands_out_from_its_backdrop(inks, kind):
    shown = np.asarray(decode(encoded(logo(*inks), kind)), int)
    for number, ink in enumerate(inks):
        np.testing.assert_allclose(shown[100 + 150 * number, 300], ink, atol=6)
        assert np.abs(shown[10, 10] - ink).max() > 100


def test_a_white_shape_with_a_dark_outline_stays_on_white():
    outlined = logo(BLACK)
    outlined.paste(WHITE, (106, 56, 494, 144))
    assert decode(encoded(outlined, "PNG")).getpixel((0, 0)) == WHITE
    assert decode(Image.new("RGBA", (8, 8))).getpixel((0, 0)) == WHITE


# From linear light in each space to that of sRGB, by their published primaries.
FROM_ADOBE = [[1.39835, -0.39835, 0], [0, 1, 0], [0, -0.04293, 1.04293]]
FROM_P3 = [[1.22494, -0.22494, 0], [-0.04206, 1.04206, 0], [-0.01964, -0.07864, 1.09828]]
ADOBE = imagecodecs.cms_profile("adobergb")
STORED = np.array([180, 100, 60])
FLAT = Image.new("RGB", (64, 48), tuple(STORED))
OF_ADOBE = FROM_ADOBE @ (STORED / 255) ** (563 / 256)


def assert_has_light(content, light):
    expected = 255 * (1.055 * np.asarray(light) ** (1 / 2.4) - 0.055)
    np.testing.assert_allclose(decode(content).getpixel((8, 8)), expected, atol=3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_colour_profile_is_followed(kind):
    pillow_heif.register_heif_opener()
    assert_has_light(content := encoded(FLAT, kind, icc_profile=ADOBE), OF_ADOBE)
    assert_has_light(Image.open(io.BytesIO(content)), OF_ADOBE)
    assert_has_light(decode(content), OF_ADOBE)  # and only once


def test_a_profile_is_followed_in_palettes_cut_outs_deep_photos_and_grey():
    cut_out = FLAT.convert("RGBA")
    cut_out.paste((0, 0, 0, 0), (32, 0, 64, 48))
    for image in (FLAT.quantize(2), cut_out):
        assert_has_light(content := encoded(image, "PNG", icc_profile=ADOBE), OF_ADOBE)
    assert decode(content).getpixel((40, 8)) == WHITE
    tifffile.imwrite(deep := io.BytesIO(), np.asarray(FLAT, np.uint16) * 257, iccprofile=ADOBE)
    assert_has_light(deep.getvalue(), OF_ADOBE)
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    for kind in ("PNG", "TIFF"):
        assert_has_light(encoded(Image.new("L", (9, 9), 51), kind, icc_profile=linear), 0.2)


def test_a_colour_space_that_a_camera_only_names_is_followed():
    (exif := Image.Exif())[ExifTags.IFD.Exif] = {ExifTags.IFD.Interop: {1: "R03"}}
    assert_has_light(encoded(FLAT, "JPEG", exif=exif), OF_ADOBE)
    pillow_heif.register_heif_opener()
    p3 = encoded(FLAT, "HEIF", color_primaries=12, transfer_characteristics=13)
    assert_has_light(p3, FROM_P3 @ ((STORED / 255 + 0.055) / 1.055) ** 2.4)
    # By ITU-R BT.2408, a grey card of 26 nits is at 38% of PQ's signal, and white is 203 nits.
    card = Image.new("RGB", (64, 48), (97, 97, 97))
    assert_has_light(
        encoded(card, "HEIF", color_primaries=9, transfer_characteristics=16), 26 / 203
    )


@pytest.mark.parametrize(
    ("profile", "notices"),
    [
        (imagecodecs.cms_profile("srgb"), 0),
        (b"not a profile", 1),
        (ADOBE[:200], 1),
        (imagecodecs.cms_profile("gray", gamma=1.0), 1),
    ],
    ids=["sRGB", "broken", "cut short", "for grey"],
)
def test_a_needless_or_broken_profile_changes_nothing(profile, notices):
    found = decode(encoded(PHOTO, "PNG", icc_profile=profile), (heard := []).append)
    assert (found.tobytes(), len(heard)) == (PHOTO.tobytes(), notices)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_no_more(options):
    noise = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    content = encoded(Image.fromarray(noise), "JPEG", **options)
    for cut in (1, 2):
        assert decode(content[:-cut]).tobytes() == decode(content).tobytes()
    for cut in range(32, len(content)):  # a cut within the last 8 by 8 pixels may pass
        with pytest.raises(ValueError, match=r"(?i)truncated|damaged|cannot load"):
            decode(content[:-cut])
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.filterwarnings("error")
def test_a_jpeg_of_200_megapixels_is_decoded_smaller(tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    stored = PHOTO.convert("L").resize((16_320, 12_240), Image.Resampling.NEAREST)
    stored.save(path := tmp_path / "phone.jpg", exif=exif)
    found = decode(path.read_bytes())
    assert found.size == (3060, 4080)
    assert full_size(found) == upright_size(path) == (12_240, 16_320)
    assert_shows(found.resize((48, 64)), Image.fromarray(np.rot90(GREY, -1)))
    with pytest.raises(Image.DecompressionBombError):  # the caller's own guard stands
        Image.open(path)


def test_threads_may_share_an_image_that_has_not_been_read_yet():
    class SlowFile(io.BytesIO):
        def read(self, *size):
            time.sleep(0.002)  # which lets the other threads in
            return super().read(*size)

    for kind in ("PNG", "JPEG"):
        image = Image.open(SlowFile(content := encoded(PHOTO, kind)))
        found = {each.tobytes() for each in in_threads(decode, [image] * 6)}
        assert found == {decode(content).tobytes()}


SHORT_OF_MEMORY = """
import pathlib, resource, sys
from input_pipeline.photos.pixels import decode, may_be_deep

contents = [path.read_bytes() for path in pathlib.Path(sys.argv[1]).iterdir()]
may_be_deep(contents[0])  # which imports the decoders
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**23, -1))
for content in contents:
    try:
        decode(content)
    except MemoryError:
        print("memory")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not keep to the limit")
def test_a_lack_of_memory_is_not_blamed_on_the_photo(tmp_path):
    large = Image.new("RGB", (3000, 2000))
    for kind in ("jpg", "webp", "avif"):
        large.save(tmp_path / f"large.{kind}", method=0, speed=10)
    output = subprocess.check_output([sys.executable, "-c", SHORT_OF_MEMORY, tmp_path], text=True)
    assert output.split() == ["memory"] * 3


def png_that_claims(width, height):
    content = encoded(PHOTO, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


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
