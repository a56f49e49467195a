import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from input_pipeline import Dataset, Example, UserError, inspect, prepare
from input_pipeline.building import build, regions
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures
from tests.readers.files import assert_holds
from tests.support import ROOT


def test_nothing_of_the_users_is_overwritten(shop):
    old = shop.prepare()
    content = {path: path.read_bytes() for path in old.path.rglob("*.*")}
    shop.photos = shop.photos[1:]
    shop.refuses("already exists", "--out", out=old.path)
    shop.refuses("already exists", out=shop / "clean.json")
    assert content == {path: path.read_bytes() for path in old.path.rglob("*.*")}
    (shop / "empty").mkdir()
    assert len(shop.prepare(out=shop / "empty")) == 5


def test_an_interruption_leaves_nothing(shop, monkeypatch):
    def interrupt(writer, *_):
        assert (writer.folder / "features.bin").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(build, "_write_tokens", interrupt)
    arguments = shop.arguments()
    before = set(shop.folder.iterdir())
    with pytest.raises(SystemExit, match="130"):
        prepare.main(arguments)
    assert set(shop.folder.iterdir()) == before


def test_the_disk_must_have_room(shop, monkeypatch):
    for photo in shop.photos:
        photo.features = photo.features.repeat(1024, axis=1)
    taken = sum(path.stat().st_size for path in shop.prepare().path.rglob("*.*"))
    usage = shutil.disk_usage(shop.folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=taken - 1))
    shop.refuses("GB free", "another disk")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=taken * 1.2))
    shop.prepare()


def raise_version(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 4}))


DAMAGE = {
    "does not exist": shutil.rmtree,
    "not a whole dataset": lambda folder: (folder / "manifest.json").unlink(),
    "features.bin is damaged: it has 3 bytes": lambda folder: (folder / "features.bin").write_bytes(
        b"abc"
    ),
    "boxes.bin is missing": lambda folder: (folder / "boxes.bin").unlink(),
    "images.json is damaged": lambda folder: (folder / "images.json").write_text("{"),
    "schema.json is missing": lambda folder: shutil.rmtree(folder / "assets"),
    "format 4.*Upgrade": raise_version,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_or_newer_dataset_is_refused(shop, cause):
    folder = shop.prepare().path
    DAMAGE[cause](folder)
    with pytest.raises(UserError, match=cause):
        Dataset(folder)
    with pytest.raises(SystemExit, match="2"):
        inspect.main([str(folder)])


def test_a_dataset_is_known_by_its_content(shop):
    first = shop.prepare()
    assert Dataset(first.path.rename(shop / "moved")).fingerprint == first.fingerprint
    shop.photos[0].features[0, 0] += 1
    assert shop.prepare().fingerprint != first.fingerprint


def test_the_summary_counts_and_inspect_repeats_it(shop, capsys):
    for photo in shop.photos:
        photo.captions = ["a dog", "cat " * 17 if photo.split == "train" else "a zebra"]
    dataset = shop.prepare()
    lines = [" ".join(line.split()) for line in shop.summary.splitlines()]
    assert {"train 4 8 0.0%", "val 1 2 25.0%"} <= set(lines)
    assert "vocabulary 3 words; 1 more count as unknown" in lines
    regions = [len(photo.boxes) for photo in shop.photos]
    assert (
        f"{min(regions)} to {max(regions)} an image (mean {sum(regions) / 6:.1f})" in shop.summary
    )
    inspect.main([str(dataset.path)])
    assert capsys.readouterr().out == shop.summary


def test_min_count_follows_from_the_captions(shop):
    shop.photos[0].captions = ["some words that stand only once"]
    shop.prepare(min_count=None)
    assert "100.0%" in shop.summary and "--min-count 1" in shop.summary
    for number, photo in enumerate(shop.photos):
        photo.captions = ["a dog " * 50, f"cat rare{number}"]
    assert shop.prepare(min_count=None).schema.vocabulary.known_words[4:] == ("a", "dog")
    assert "--min-count 5" in shop.summary
    assert shop.prepare(min_count=4).schema.vocabulary.known_words[4:] == ("a", "dog", "cat")


def test_python_prepares_as_the_command_does(shop):
    expected = shop.prepare()
    paths = str(shop / "clean.json"), shop / "clean.tsv", shop / "from python"
    dataset = prepare.prepare_dataset(*paths, min_count=1, stopwords=shop / "stopwords.txt")
    assert_holds(dataset, shop.photos)
    assert dataset.fingerprint == expected.fingerprint


def test_a_vocabulary_of_no_words_is_refused(shop):
    shop.refuses("--min-count", min_count=99)


def test_the_command_loads_no_heavy_library_that_it_does_not_need(shop):
    command = [sys.executable, "-X", "importtime", "-m", "input_pipeline.prepare"]
    done = subprocess.run([*command, *shop.arguments()], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "h5py" in loaded and not loaded & {"jax", "tensorflow", "tensorflow_datasets"}
    assert "6 images" in done.stdout


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("older", [False, True])
def test_a_flipped_bit_in_any_file_is_named(shop, older):
    original = ROOT / "tests/formats/v2/dataset" if older else shop.prepare().path
    folder = shutil.copytree(original, shop / "copy")
    files = [p for p in folder.rglob("*.*") if not (older and p.name == "manifest.json")]
    assert folder / "features.bin" in files
    for path in files:
        place = path.read_bytes().index(b"print") + 12 if path.name == "manifest.json" else -1
        flip(path, place)
        with pytest.raises(UserError, match=f"{path} is damaged"):
            dataset = Dataset(folder)
            list(dataset.read(range(len(dataset))))
        with pytest.raises(SystemExit, match="2"):
            inspect.main([str(folder), "--verify"])
        flip(path, place)
    assert "Verified" in Dataset(folder).verify()


def test_verify_tells_an_older_dataset_that_it_has_no_checksums(capsys):
    inspect.main([str(ROOT / "tests/formats/v1/dataset"), "--verify"])
    assert "has no checksums" in capsys.readouterr().out


@pytest.mark.parametrize("can_link", [True, False])
def test_features_that_are_in_a_file_already_are_not_stored_again(tmp_path, monkeypatch, can_link):
    rows, file = np.random.default_rng(0).normal(size=(9, 4)).astype("f2"), tmp_path / "rows"
    rows.tofile(file)
    starts = [6, 1, 6]
    images = [CaptionedImage(n, f"{n}.jpg", "", ("of the",)) for n in range(3)]
    entries = [
        ImageFeatures(image, Example(rows[start : start + 2]), None, start)
        for image, start in zip(images, starts, strict=True)
    ]
    if not can_link:
        monkeypatch.setattr(regions.os, "link", lambda *_: (tmp_path / "absent").stat())
    stream = FeatureStream("synthetic", entries, {"features": None}, {}, file=file)
    folder = build.build_dataset(tmp_path / "data", images, stream).path
    assert (folder / "features.bin").samefile(file) == can_link
    with file.open("ab") as growing:
        growing.write(b"more, and half a row")
    dataset = Dataset(folder)
    assert "Verified" in dataset.verify() and dataset.twins.tolist() == [0, 1, 0]
    for index, start in enumerate(starts):
        np.testing.assert_array_equal(dataset[index].features, rows[start : start + 2])
