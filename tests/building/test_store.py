import json
import os
import shutil
import subprocess
import sys

import pytest

from input_pipeline import Dataset, UserError, inspect, prepare
from input_pipeline.building import build
from input_pipeline.data import store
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


def test_what_a_killed_prepare_left_is_pointed_out(shop):
    (shop / ".data.partial-x").mkdir()
    shop.prepare(out=shop / "data")
    assert ".data.partial-x" in shop.messages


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
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 3}))


DAMAGE = {
    "does not exist": shutil.rmtree,
    "not a whole dataset": lambda folder: (folder / "manifest.json").unlink(),
    "features.bin has 3 bytes": lambda folder: (folder / "features.bin").write_bytes(b"abc"),
    "boxes.bin is missing": lambda folder: (folder / "boxes.bin").unlink(),
    "images.json is damaged": lambda folder: (folder / "images.json").write_text("{"),
    "schema.json is missing": lambda folder: shutil.rmtree(folder / "assets"),
    "format 3.*Upgrade": raise_version,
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
    (dataset.path / "report.json").unlink()  # which the first datasets lack
    inspect.main([str(dataset.path)])
    assert capsys.readouterr().out.startswith(shop.summary.partition("Read:")[0])


def test_a_vocabulary_of_no_words_is_refused(shop):
    shop.refuses("--min-count", min_count=99)


def test_the_command_loads_no_heavy_library_that_it_does_not_need(shop):
    command = [sys.executable, "-X", "importtime", "-m", "input_pipeline.prepare"]
    done = subprocess.run([*command, *shop.arguments()], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "h5py" in loaded and not loaded & {"jax", "tensorflow", "tensorflow_datasets"}
    assert "6 images" in done.stdout


def test_verify_finds_a_changed_byte_in_any_file(shop, capsys):
    folder = shop.prepare().path
    inspect.main([str(folder), "--verify"])
    assert "Verified" in capsys.readouterr().out
    files = [p for p in folder.rglob("*") if p.is_file() and p.name != "manifest.json"]
    assert folder / "features.bin" in files
    for path in files:
        content = path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(SystemExit, match="2"):
            inspect.main([str(folder), "--verify"])
        assert f"written: {path}. Copy" in capsys.readouterr().err
        path.write_bytes(content)


def test_verify_tells_an_older_dataset_that_it_has_no_checksums(capsys):
    inspect.main([str(ROOT / "tests/formats/v1/dataset"), "--verify"])
    assert "has no checksums" in capsys.readouterr().out


def test_an_empty_folder_is_filled_where_renaming_onto_one_fails(tmp_path, monkeypatch):
    rename = os.rename

    def as_on_windows(source, target):
        if os.path.lexists(target):
            raise FileExistsError(target)
        rename(source, target)

    monkeypatch.setattr(os, "rename", as_on_windows)
    (tmp_path / "out").mkdir()
    with store.new_folder(tmp_path / "out") as folder:
        (folder / "file").touch()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "out", tmp_path / "out/file"]


def test_finished_work_is_kept_when_its_place_has_been_taken(tmp_path):
    with pytest.raises(UserError, match="kept in"), store.new_folder(tmp_path / "out") as folder:
        (folder / "ours").touch()
        (tmp_path / "out/theirs").mkdir(parents=True)
    assert (folder / "ours").exists() and (tmp_path / "out/theirs").exists()
