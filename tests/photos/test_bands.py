"""Synthetic scans and satellite tiles: deep, of many bands, or of many pages."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from input_pipeline.photos import bands
from input_pipeline.photos.pixels import decode
from tests.photos.studio import draw, run_extract, stored

RGB = np.asarray(draw())
GREY = np.repeat(RGB[..., :1], 3, axis=2)
RGB_12, RGB_16 = RGB.astype(np.uint16) * 16, RGB.astype(np.uint16) * 257
INFRARED = np.random.default_rng(0).integers(1, 4000, (*RGB.shape[:2], 10), np.uint16)
BANDS = np.dstack([RGB_12, INFRARED])
PALETTE = np.tile(np.uint16(65535 - 257 * np.arange(256)), (3, 1))
BANDED = {"photometric": "minisblack", "planarconfig": "contig"}


def tiff(values, **options):
    content = io.BytesIO()
    tifffile.imwrite(content, values, **options)
    return content.getvalue()


def read(content):
    notices = []
    return np.asarray(decode(content, notices.append), int), " ".join(notices)


@pytest.mark.parametrize(
    ("values", "options", "expected", "notice"),
    [
        (RGB, {}, RGB, ""),
        (RGB_16, {"compression": "lzw"}, RGB, ""),
        (RGB_12, {}, RGB, ""),
        (RGB, {"byteorder": ">", "bigtiff": True}, RGB, ""),
        (RGB, {"compression": "webp", "compressionargs": {"lossless": True}}, RGB, ""),
        (RGB[..., 0], {"colormap": PALETTE, "byteorder": ">", "bigtiff": True}, 255 - GREY, ""),
        (RGB[..., 0] > 128, {"photometric": "minisblack"}, 255 * (GREY > 128), ""),
        (RGB_12, {"byteorder": ">", "tile": (16, 16)}, RGB, ""),
        (RGB_12[..., 0], {}, GREY, ""),
        (RGB_12[..., 0], {"photometric": "miniswhite"}, 255 - GREY, ""),
        (RGB_12 // 4, {}, RGB, ""),
        (np.float32(RGB / 255), {"photometric": "rgb"}, RGB, ""),
        (BANDS, BANDED, RGB, "13 bands, of which the first three"),
        (BANDS, {}, RGB, "13 bands"),
        (BANDS.transpose(2, 0, 1), BANDED | {"planarconfig": "separate"}, RGB, "13 bands"),
        (BANDS[..., :4], {}, RGB, "4 bands"),  # whose infrared is marked as alpha
        (BANDS[..., :2], BANDED, GREY, "2 bands"),
        (np.stack([RGB, 255 - RGB]), {}, RGB, "several pages"),
        (np.rot90(RGB_12), {"extratags": [(274, "H", 1, 6)]}, RGB, ""),
    ],
)
def test_a_tiff_shows_its_picture_and_says_what_was_chosen(values, options, expected, notice):
    found, said = read(tiff(values, **options))
    np.testing.assert_allclose(found, expected, atol=1)
    assert notice in said if notice else not said


def test_a_jpeg_inside_a_tiff_keeps_its_colours():
    assert np.abs(read(tiff(RGB, compression="jpeg"))[0] - RGB).mean() < 5


def test_a_deep_png_keeps_its_low_bits():
    found, _ = read(imagecodecs.png_encode(RGB_12))
    np.testing.assert_allclose(found, RGB, atol=1)


@pytest.mark.parametrize(
    ("missing", "options", "shown"),
    [(np.uint16(65535), {}, 255), (np.int16(-9999), {"extratags": [(42113, "s", 0, "-9999")]}, 0)],
)
def test_missing_data_does_not_set_the_scale(missing, options, shown):
    values = RGB_12[..., 0].astype(missing.dtype)
    values[:10] = missing
    found, _ = read(tiff(values, **options))
    np.testing.assert_allclose(found[10:], GREY[10:], atol=1)
    assert (found[:10] == shown).all()


def test_signed_values_are_stretched():
    ramp = np.linspace(-1000, 400, 256).astype(np.int16)[None].repeat(8, axis=0)
    found, _ = read(tiff(ramp))
    np.testing.assert_allclose(found[0, :, 0], np.arange(256), atol=1)


def test_true_alpha_is_white():
    alpha = np.full(RGB.shape[:2], 65535, np.uint16)
    alpha[:10] = 0
    found, _ = read(tiff(np.dstack([RGB_12, alpha])))
    np.testing.assert_allclose(found, np.where(alpha[..., None], RGB, 255), atol=1)


def test_what_is_no_picture_is_refused(monkeypatch):
    volume = {"volumetric": True, "tile": (16, 16, 16), "photometric": "minisblack"}
    for content, cause in [
        (tiff(np.zeros((16, 32, 32), np.uint16), **volume), "it is a volume"),
        (tiff(np.zeros((8, 8), np.complex64)), "complex64"),
        (tiff(RGB_12)[:-500], "cannot be decoded"),
    ]:
        with pytest.raises(ValueError, match=cause):
            decode(content)
    monkeypatch.setattr(bands, "MAX_BYTES", BANDS.nbytes - 1)
    with pytest.raises(ValueError, match="bytes unpacked"):
        decode(tiff(BANDS, **BANDED))


def test_extract_gives_each_notice_once_and_counts_its_photos(tmp_path, annotator):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(RGB).save(photos / "plain.png")
    for name in "ab":
        (photos / f"{name}.tif").write_bytes(tiff(BANDS, **BANDED))
    summary, messages = run_extract(photos, tmp_path / "f.h5")
    assert messages.count("4,095 white") == messages.count("a.tif has 13 bands") == 1
    assert "green and blue: a.tif, b.tif" in summary
    arrays = stored(tmp_path / "f.h5")
    np.testing.assert_allclose(arrays["a_features"], arrays["plain_features"], atol=0.02)
