"""No command scores a run on images that it trained on as if they were held out."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider

from caption_core.runs.folder import RunFolder
from caption_core.runs.trained_on import keep_trained_on, overlap
from input_pipeline.building.build import build_dataset
from input_pipeline.building.same_schema import Original
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ImageFeatures
from tests.comparison.test_compare import edit, read
from tests.scoring.test_yardsticks import official
from tests.support import write_dataset

# Of the tiny dataset's images, 0 to 25 train.
MIXED, HELD_OUT = range(20, 31), range(26, 31)


@pytest.fixture
def again(tiny_dataset, tmp_path):
    """The tiny dataset's images with `val` for validation, and perhaps other names or features."""

    def build(val, name="{:05}.jpg", features=np.asarray, copied=()):
        entries = []
        for n, source in enumerate([*range(37), *copied]):
            example = tiny_dataset[source]
            changes = {"features": features(example.features), "schema": None}
            split = "val" if n in val else "train"
            image = CaptionedImage(n, name.format(n), split, tuple(tiny_dataset.captions(source)))
            entries.append(ImageFeatures(image, dataclasses.replace(example, **changes), None))
        schema = tiny_dataset.schema
        own = [
            {key: value for key, value in part.items() if key != "concepts"}
            for part in (schema.sources, schema.names)
        ]
        stream = FeatureStream("synthetic", entries, *own)
        like = Original.load(tiny_dataset.path) if features is np.asarray else None
        images = [entry.image for entry in entries]
        return build_dataset(tmp_path / "again", images, stream, like=like, synthetic=True)

    return build


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run("sfa"), tmp_path / "run")


def test_images_that_were_trained_on_are_left_out(command, run, again, messages):
    edit(run / "config.json", config__data__path=str((data := again(MIXED)).path))
    printed = command("sfa", "evaluate", "--workdir", run, "--out", run / "a.json")
    assert "6 of the 11 val images were trained on" in printed
    captions = [result["caption"] for result in read(run / "a.json") if result["image_id"] > 25]
    cider = official(Cider(), captions, [data.captions(n) for n in HELD_OUT])[0]
    scores = read(run / "a_scores.json")
    assert scores["CIDEr"] == pytest.approx(cider) and scores["held_out"]["left_out"] == 6
    assert "images:5|split:val-subset" in scores["signature"]

    compared = json.loads(command("sfa", "compare", run, "--data", data.path, "--json"))
    assert compared["rows"][0]["scores"]["CIDEr"]["value"] == pytest.approx(cider)
    assert "were trained on" in command("sfa", "compare", run, "--data", data.path)


def test_a_split_that_was_all_trained_on_gets_no_scores(command, run, again):
    data = ["--data", again(range(11)).path]
    printed = command("sfa", "evaluate", "--workdir", run, *data)
    assert "No scores" in printed and "CIDEr" not in printed
    assert "leaves too few" in command("sfa", "compare", run, *data, status=2)


@pytest.mark.parametrize(
    "changes",
    [
        {"name": "copy of {:05}.png", "features": lambda f: np.nextafter(f, np.float16(9))},
        {"features": lambda f: np.tile(np.cos(f), 2)},
    ],
    ids=["renamed and rounded otherwise", "another encoder"],
)
def test_an_image_is_known_again(run, again, changes):
    assert overlap([RunFolder(run)], again(MIXED, **changes), "val").seen == {*MIXED} - {*HELD_OUT}


def test_other_images_are_held_out(run, tmp_path):
    other = write_dataset(tmp_path / "other", train=12, seed=1, animals=("ant", "bee"))
    assert overlap([RunFolder(run)], other, "val") == (set(), 0, True, [])


def test_a_run_inherits_the_images_of_its_source(run, again, tmp_path):
    data, tuned = again(MIXED), RunFolder(tmp_path / "tuned")
    tuned.path.mkdir()
    keep_trained_on(tuned, data, str(run))
    ensemble = overlap([tuned, RunFolder(run)], data, "val")
    shutil.rmtree(run)
    assert overlap([tuned], data, "val").seen == ensemble.seen == {*MIXED} - {*HELD_OUT}


def test_a_run_without_a_record_uses_its_dataset_or_says_so(command, run, again):
    (run / "trained_on.npz").unlink()
    data = again(MIXED)
    assert len(overlap([RunFolder(run)], data, "val").seen) == 6
    edit(run / "config.json", config__data__path=str(data.path))
    assert "has changed since" in command("sfa", "evaluate", "--workdir", run, status=2)
    assert "cannot be told" in command("sfa", "evaluate", "--workdir", run, "--data", data.path)


def test_twins_across_given_splits_are_named(command, run, again):
    data = again([*HELD_OUT, 37], copied=[3])
    edit(run / "config.json", dataset_fingerprint=data.fingerprint)
    shutil.rmtree(run / "checkpoints")
    keep_trained_on(RunFolder(run), data, "")
    for verb in (["evaluate", "--workdir"], ["compare"]):
        printed = " ".join(command("sfa", *verb, run, "--data", data.path).split())
        assert "1 of the 6 val images have a twin" in printed and "00037.jpg = 00003.jpg" in printed
        assert "images:6|split:val|" in printed
