"""The test server's zip, from synthetic datasets that are named as COCO's images are."""

import shutil
import zipfile

import pytest
from pycocotools.coco import COCO

import sfa_jax
from caption_core.scoring import submission
from tests.support import edit_dataset


@pytest.fixture
def renamed(tiny_dataset, tmp_path):
    """The tiny dataset's 40 images, with other file names or ids."""

    def copy(name, **columns):
        path = shutil.copytree(tiny_dataset.path, tmp_path / name)
        edit_dataset(path, "images.json", lambda images: images.update(columns))
        return path

    return copy


@pytest.fixture
def submit(command, finished_run, tmp_path):
    run = ["--workdir", finished_run("sfa"), "--out", tmp_path / "results.zip"]
    return lambda *flags, status=0: command("sfa", "submit", *run, *flags, status=status)


def test_the_zip_holds_val2014_from_every_split_and_test2014(
    submit, renamed, finished_run, tiny_dataset, tmp_path, monkeypatch, messages
):
    monkeypatch.setattr(submission, "IMAGE_COUNTS", {"val": 20, "test": 40})
    names = [f"COCO_{'val' if n % 2 else 'train'}2014_{n:012}.jpg" for n in range(40)]
    val = renamed("karpathy", file_names=names)
    test = renamed("test", file_names=[f"COCO_test2014_{n:012}.jpg" for n in range(40, 80)])
    assert "ready to upload" in submit("--val", val, "--test", test, "--name", "mine-2")
    assert "trained on 13 of the 20 images of val2014" in messages.text

    captions = sfa_jax.load(finished_run("sfa")).caption([tiny_dataset[n] for n in range(40)])
    with zipfile.ZipFile(tmp_path / "results.zip") as archive:
        archive.extractall(tmp_path / "zip")
        assert len(archive.namelist()) == 2
    for part, ids in {"val": range(1, 40, 2), "test": range(40, 80)}.items():
        coco = COCO()
        coco.dataset = {"info": {}, "images": [{"id": image} for image in ids]}
        coco.createIndex()
        loaded = coco.loadRes(str(tmp_path / f"zip/captions_{part}2014_mine-2_results.json"))
        found = {image: entry["caption"] for image, (entry,) in loaded.imgToAnns.items()}
        assert found == {image: captions[image % 40] for image in ids}
    assert "exists" in submit("--val", val, "--test", test, status=2)


def test_too_few_images_are_named(submit, tiny_dataset, messages):
    printed = submit("--val", tiny_dataset.path, "--test", tiny_dataset.path)
    assert "Do not upload" in printed
    for text in ("40,504 images, and --val gives 11", "40,775 images, and --test gives 3"):
        assert text in printed
        assert text in messages.text


def test_what_the_server_cannot_take_is_refused(submit, renamed, tmp_path):
    names = [f"COCO_val2014_{n:012}.jpg" for n in range(100, 140)]
    karpathy, flickr = renamed("karpathy", file_names=names), renamed("flickr", ids=names)
    both = ["--val", karpathy, "--test", karpathy]
    assert "twice: 137, 138, 139" in submit(*both, status=2)
    assert "letters, digits" in submit(*both, "--name", "../x", status=2)
    assert "numbers as image ids" in submit(*both, "--test", flickr, status=2)
    assert not (tmp_path / "results.zip").exists()
