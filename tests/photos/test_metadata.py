"""Captions in photos' XMP, which exiftool checks."""

import functools
import json
import shutil
import subprocess

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageSequence

from caption_core.commands.main import tcic_jax_command
from input_pipeline import UserError
from input_pipeline.readers.collection import read_collection
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import ReadingReport
from tests.conftest import skip_or_fail
from tests.facts.test_families import write_table
from tests.photos import studio

TEXT = '=A <dog> & "一只狗"'
FIELDS = {"XMP-dc:Description": TEXT, "XMP-iptcCore:AltTextAccessibility": TEXT}
OTHERS = ["-Artist=Zoë", "-Orientation#=6", "-GPSLatitude=12.5", "-XMP-dc:Subject=pets"]
OTHERS += ["-XMP-mwg-rs:RegionName=Rex", "-XMP-exif:DateTimeOriginal=2020:01:02 03:04:05+02:00"]
LAYOUT = (
    "System:",
    "XMPToolkit",
    "ByteOrder",
    "Offset",
    "MPImageStart",
    "MPImageLength",
    "Warning",
)


def exiftool(*arguments):
    if not shutil.which("exiftool"):
        skip_or_fail("this test needs exiftool")
    flags = ["exiftool", "-q", "-m", "-overwrite_original", *map(str, arguments)]
    return subprocess.run(flags, check=True, capture_output=True).stdout


def tags(file):
    (found,) = json.loads(exiftool("-json", "-G1", "-a", file))
    return {key: value for key, value in found.items() if not any(w in key for w in LAYOUT)}


def frames(file):
    with Image.open(file) as image:
        return [np.asarray(frame).tolist() for frame in ImageSequence.Iterator(image)]


def write(photos, kind, *flags, status=0):
    rows = [{"file": p.name, "caption": TEXT, "status": "corrected", "draft": ""} for p in photos]
    table = write_table(photos[0].parent.parent / "reviewed.csv", rows)
    arguments = ["caption", *photos, "--captions", table, "--metadata", kind, *flags]
    return studio.command(tcic_jax_command, *arguments, status=status)


def learnt(folder, **options):
    found = read_collection([str(folder)], [], ReadingOptions(**options), ReadingReport())
    return {image.file_name: image.captions for image in found.images}


@pytest.fixture
def draw(tmp_path):
    pillow_heif.register_heif_opener()
    return lambda *names: [studio.write_photos(tmp_path / "photos", [n]) / n for n in names]


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif"])
def test_all_else_stays_as_it_was(draw, ending):
    (photo,) = draw(f"a.{ending}")
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    more = {"save_all": True, "append_images": [studio.draw("blue")], "icc_profile": profile}
    studio.draw().save(photo, "MPO" if ending == "jpg" else None, **more)
    exiftool(*OTHERS, photo)
    photo.chmod(0o640)
    before = tags(photo), frames(photo)
    write([photo], "embed")
    assert (tags(photo), frames(photo)) == (before[0] | FIELDS, before[1])
    assert len(before[1]) == 2 and photo.stat().st_mode & 0o777 == 0o640
    assert list(photo.parent.iterdir()) == [photo]
    assert ending != "png" or b"eXIf" in photo.read_bytes()


def test_sidecars(draw):
    photos = draw("new.heic", "adobe.jpg", "broken.jpg")
    adobe, broken = (photo.with_suffix(".xmp") for photo in photos[1:])
    exiftool(*OTHERS, adobe)
    broken.write_text("<x:xmpmeta")
    before, contents = tags(adobe), [photo.read_bytes() for photo in photos]
    assert "broken.xmp is damaged" in write(photos, "sidecar", status=2)[1]
    assert tags(adobe) == before | FIELDS and broken.read_text() == "<x:xmpmeta"
    assert FIELDS.items() <= tags(f"{photos[0]}.xmp").items()
    assert [photo.read_bytes() for photo in photos] == contents
    with pytest.raises(UserError, match="xmp is damaged"):
        learnt(adobe.parent)
    broken.unlink()
    assert learnt(adobe.parent) == dict.fromkeys(["adobe.jpg", "new.heic"], (TEXT,))


@pytest.mark.parametrize("kind", ["embed", "sidecar"])
def test_a_description_is_kept_unless_told(draw, kind):
    own = {
        "xmp.jpg": "-XMP-dc:Description=Grandma",
        "iptc.jpg": "-IPTC:Caption-Abstract=Grandma",
        "exif.jpg": "-ImageDescription=Grandma",
        "camera.jpg": "-ImageDescription=OLYMPUS DIGITAL CAMERA",
    }
    photos = draw(*own)
    for photo, field in zip(photos, own.values(), strict=True):
        exiftool(field, photo)
    read = functools.partial(learnt, photos[0].parent)
    assert "3 photos keep the description" in write(photos, kind)[1]
    assert read() == dict.fromkeys(own, ("Grandma",)) | {"camera.jpg": (TEXT,)}
    write(photos, kind, "--replace-descriptions")
    photos[0].with_suffix(".txt").write_text("Another dog")
    assert read() == {"xmp.jpg": ("Another dog",)}
    assert read(sidecar_ending="xmp") == dict.fromkeys(own, (TEXT,))


def test_a_photo_that_cannot_be_written_is_left_whole(draw, monkeypatch):
    photos = draw("a.heic", "b.tif", "c.jpg")
    studio.draw().save(photos[1], save_all=True, append_images=[studio.draw()] * 5)
    contents = [photo.read_bytes() for photo in photos]
    assert write(photos[:2], "embed", status=2)[1].count("use --metadata sidecar") == 2

    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", stop)
    write(photos[2:], "embed", status=130)
    assert [photo.read_bytes() for photo in sorted(photos[0].parent.iterdir())] == contents
