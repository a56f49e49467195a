"""All of `extract` but the pretrained models, which test_real_models.py runs."""

import os
import signal
from unittest.mock import Mock

import numpy as np
import pytest

from input_pipeline import Dataset, extract, prepare
from input_pipeline.readers import photo_files
from tests.photos.studio import command, draw, keys_of, run_extract, stored, write_photos
from tests.readers.files import write_lines
from tests.support import finish, start_python

NAMES = [f"{number}.png" for number in range(7)]


def prepared(folder, names, *features, options=()):
    table = write_lines(folder / "c.csv", ["image,caption,split", *(f"{n},a,test" for n in names)])
    out = folder / "dataset"
    command(prepare.main, "--captions", table, "--features", *features, "--out", out, *options)
    return Dataset(out)


def test_photos_are_found_as_they_come(tmp_path, annotator):
    names = ["Summer 2019/day one/IMG 1.JPG", "b.v2.jpeg", "café.webp", "d.TIF", ".thumbs/e.png"]
    photos = write_photos(tmp_path / "photos", names)
    (photos / "linked").symlink_to(write_photos(tmp_path / "elsewhere", ["f.png"]))
    (photos / "Summer 2019/loop").symlink_to(photos)
    draw().save(photos / os.fsdecode(b"latin\xe9.png"))
    (photos / "._b.jpg").write_text("macOS leaves these")
    (photos / "film.mov").touch()
    _, messages = run_extract(photos, tmp_path / "f.h5")
    assert keys_of(tmp_path / "f.h5") == {"IMG 1", "b.v2", "café", "d", "f", "latin%E9"}
    assert "film.mov" in messages
    assert "skipped" not in messages


def test_a_bad_file_is_named_and_skipped(tmp_path, annotator, monkeypatch):
    monkeypatch.setattr(photo_files, "MAX_FILE_BYTES", 20_000)
    photos = write_photos(tmp_path / "photos", ["good.png"])
    (photos / "broken.jpg").write_text("not a photo")
    (photos / "huge.jpg").write_bytes(bytes(20_001))
    (photos / "gone.jpg").symlink_to("nowhere")
    summary, messages = run_extract(photos, tmp_path / "f.h5")
    assert keys_of(tmp_path / "f.h5") == {"good"}
    assert "Skipped 3: broken.jpg, gone.jpg, huge.jpg" in summary
    assert "huge.jpg: its 20,001 bytes are past the limit" in messages
    (photos / "good.png").unlink()
    assert "No photo" in run_extract(photos, tmp_path / "none.h5", status=2)[1]
    assert not list(tmp_path.glob("*none*"))


def test_photos_with_one_stem_stay_apart_across_shards_and_in_a_dataset(tmp_path, annotator):
    names = ["a/1.png", "a/1.jpg", "b/1.png", "1.png", "2.png"]
    photos = write_photos(tmp_path / "photos", names)
    shards = [tmp_path / f"{k}.h5" for k in (1, 2, 3)]
    for shard in shards:
        run_extract(photos, shard, "--shard", f"{shard.stem}/3")
    assert [len(keys_of(shard)) for shard in shards] == [2, 2, 1]
    dataset = prepared(tmp_path, names, *shards)
    for number, name in enumerate(names):
        assert dataset[dataset.file_names.index(name)].scenes.argmax() == number % 3
    assert annotator.seen == len(names)


def test_boxes_of_a_tiny_photo_are_still_pixels(tmp_path, annotator):
    (tmp_path / "photos").mkdir()
    draw(size=(2, 2)).save(tmp_path / "photos/dot.png")
    run_extract(tmp_path / "photos", tmp_path / "f.h5")
    assert prepared(tmp_path, ["dot.png"], tmp_path / "f.h5")[0].boxes[0].tolist() == [0, 0, 1, 1]


KILLED = """
import os, signal, sys, h5py, pytest
from input_pipeline import extract
from input_pipeline.photos import encoded
from tests.photos.studio import use_mean_colours

def add(store, batch, add=encoded.EncodedPhotos.add):
    if len(store) == 4 and sys.argv[1] == "batch":
        for name in ("features.bin", "others.bin", "photos.jsonl"):
            with (store.folder / name).open("ab") as file:
                file.write(b'\\n["4.png", "tor')
        os.kill(os.getpid(), signal.SIGKILL)
    add(store, batch)

use_mean_colours(pytest.MonkeyPatch())
encoded.EncodedPhotos.add = add
h5py.File.close = lambda _: os.kill(os.getpid(), signal.SIGKILL)
extract.main(sys.argv[2:])
"""


@pytest.mark.parametrize(("moment", "left"), [("batch", 3), ("feature file", 0)])
def test_a_kill_in_mid_write_loses_no_finished_batch(tmp_path, annotator, moment, left):
    photos, out = write_photos(tmp_path / "photos", NAMES), tmp_path / "f.h5"
    finish(start_python("-c", KILLED, moment, "--photos", photos, "--out", out), -signal.SIGKILL)
    assert not out.exists()
    run_extract(photos, out)
    assert annotator.seen == left
    run_extract(photos, tmp_path / "whole.h5")
    np.testing.assert_equal(stored(out), stored(tmp_path / "whole.h5"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.h5", "photos", "whole.h5"]


def test_a_second_extraction_to_one_file_is_refused(tmp_path, annotator, monkeypatch):
    photos, out = write_photos(tmp_path / "photos", NAMES), tmp_path / "f.h5"
    write, refusals = extract.write_feature_file, []

    def write_after_a_rival(*arguments):
        refusals.append(run_extract(photos, out, status=2)[1])
        write(*arguments)

    monkeypatch.setattr(extract, "write_feature_file", write_after_a_rival)
    run_extract(photos, out)
    assert "Another command is writing" in refusals[0]
    assert len(keys_of(out)) == annotator.seen == len(NAMES)


def test_a_resume_follows_the_folder_and_keeps_to_its_options(tmp_path, annotator, monkeypatch):
    photos, out = write_photos(tmp_path / "photos", NAMES), tmp_path / "f.h5"
    with monkeypatch.context() as patch:
        patch.setattr(extract, "write_feature_file", Mock(side_effect=KeyboardInterrupt))
        run_extract(photos, out, status=130)
    for options in (["--detector-size", 400], ["--grid", 2], ["--scenes-only"], ["--encoder", "b"]):
        assert f"another {options[0]}" in run_extract(photos, out, *options, status=2)[1]

    features = next(tmp_path.rglob("features.bin"))
    features.write_bytes(features.read_bytes()[:-1] + b"\xff")  # as after a power cut
    draw("blue").save(photos / "0.png")
    (photos / "1.png").unlink()
    (photos / "3.png").rename(photos / "three.png")
    draw("green").save(photos / "2.jpg")  # which changes every key
    run_extract(photos, out)
    assert annotator.seen == len(NAMES) + 3
    whole = extract.extract_features(photos, tmp_path / "whole.h5")
    np.testing.assert_equal(stored(out), stored(whole))


def test_an_extraction_under_way_keeps_its_grid_when_the_default_changes(
    tmp_path, annotator, monkeypatch
):
    photos, out = write_photos(tmp_path / "photos", NAMES), tmp_path / "f.h5"
    with monkeypatch.context() as patch:
        patch.setattr("input_pipeline.photos.options.GRID", 2)
        patch.setattr(extract, "write_feature_file", Mock(side_effect=KeyboardInterrupt))
        run_extract(photos, out, status=130)
    run_extract(photos, out)
    assert len(stored(out)["0_features"]) == 1 + 2 * 2 + 2  # with the stand-in's two objects


def test_scenes_alone_join_other_features_and_can_be_made_again(tmp_path, annotator):
    photos = write_photos(tmp_path / "photos", NAMES)
    (tmp_path / "own").mkdir()
    for number in range(len(NAMES)):
        np.save(tmp_path / f"own/{number}.npy", np.ones((2, 4)))
    run_extract(photos, tmp_path / "s.h5", "--scenes-only", "--encoder", "mine")
    assert set(stored(tmp_path / "s.h5")) == {f"{name[0]}_scenes" for name in NAMES}
    dataset = prepared(tmp_path, NAMES, tmp_path / "own", options=["--scenes", tmp_path / "s.h5"])
    assert [example.scenes.argmax() for example in dataset.examples("test")][:4] == [0, 1, 2, 0]

    new = tmp_path / "new"
    run_extract(photos, new / "s.h5", "--scenes-only", "--like", dataset.path)
    options = ["--scenes", new / "s.h5", "--like", dataset.path]
    assert prepared(new, NAMES, tmp_path / "own", options=options).schema == dataset.schema
    refusal = run_extract(photos, new / "f.h5", "--like", dataset.path, status=2)[1]
    assert "features from files that do not say" in refusal


def test_mistakes_are_refused_before_any_photo_is_read(tmp_path, annotator):
    photos, out = write_photos(tmp_path / "photos", NAMES[:2]), tmp_path / "f.h5"
    (tmp_path / "empty").mkdir()
    mine = write_lines(tmp_path / "mine.h5", ["mine"])
    for cause, *arguments in [
        ("does not exist", tmp_path / "absent", out),
        ("holds no photos", tmp_path / "empty", out),
        ("nothing is overwritten", photos, mine),
        ("from 1 to N", photos, out, "--shard", "0/2"),
        ("only 2 photos", photos, out, "--shard", "1/3"),
        ("128 to 1344", photos, out, "--detector-size", "9000"),
        ("not a dataset or a run", photos, out, "--like", photos),
        ("uses no detector", photos, out, "--scenes-only", "--detector", "mine"),
        ("the options of one", photos, out, "--regions", "grid", "--detector-size", "400"),
        ("2 to 14", photos, out, "--grid", "1"),
        ("Leave out --grid", photos, out, "--like", mine, "--grid", "2"),
        ("cannot be read as a feature file", photos, out, "--like", mine),
    ]:
        assert cause in run_extract(*arguments, status=2)[1]
    assert (annotator.seen, mine.read_text()) == (0, "mine\n")


@pytest.mark.extras
def test_photos_can_come_from_tfds(tmp_path, annotator):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    splits = ["train", "restval", "val", "test"]
    photos = write_photos(tmp_path / "photos", [f"{split}.jpg" for split in splits])

    def as_dataset(builder, split, **_):
        photo = photos / f"{split}.jpg"
        example = {"image": photo.read_bytes(), "image/filename": photo.name}
        return tf.data.Dataset.from_tensors(example)

    with tfds.testing.mock_data(as_dataset_fn=as_dataset, policy=tfds.testing.MockPolicy.USE_CODE):
        run_extract("tfds:coco_captions", tmp_path / "tfds.h5")
    run_extract(photos, tmp_path / "folder.h5")
    np.testing.assert_equal(stored(tmp_path / "tfds.h5"), stored(tmp_path / "folder.h5"))


def test_help_imports_no_framework():
    program = (
        "import sys; from input_pipeline import extract, prepare, train_relations; "
        "from caption_core.commands import caption, export; "
        "print(sorted({'torch', 'jax', 'transformers', 'tensorflow'} & sys.modules.keys()))"
    )
    assert finish(start_python("-c", program))[0] == "[]\n"
