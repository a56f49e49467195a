"""What earlier releases stored still opens. These synthetic files are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from caption_core.modeling.model import weights_of
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, prepare
from tests.support import PACKAGES, read_log

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name
)


def test_the_feature_file_still_gives_the_dataset(stored, tmp_path):
    files = {"--captions": stored / "captions.json", "--features": stored / "features.h5"}
    prepare.main([f"{flag}={path}" for flag, path in {**files, "--out": tmp_path / "new"}.items()])
    old, new = Dataset(stored / "dataset"), Dataset(tmp_path / "new")
    assert (old.ids, old.schema.vocabulary) == (new.ids, new.schema.vocabulary)
    for index in range(len(old)):
        assert old.captions(index) == new.captions(index)
        np.testing.assert_equal(old.tokens(index), new.tokens(index))
        for field in ("features", "boxes", "labels", "relations", "scenes"):
            assert np.array_equal(getattr(old[index], field), getattr(new[index], field))


@pytest.mark.parametrize("family", PACKAGES)
def test_a_run_captions_and_resumes(stored, tmp_path, family):
    expected = json.loads((stored / "expected.json").read_text())[family]
    run = shutil.copytree(stored / family, tmp_path / "run")
    captioner, dataset = PACKAGES[family].load(run), Dataset(stored / "dataset")
    assert sorted(weights_of(captioner.model)) == expected["weights"]
    assert captioner.caption(dataset.examples("test")) == expected["captions"]

    config, log = captioner.config, read_log(run)
    config.data.path, config.rl.steps = str(dataset.path), 3
    PACKAGES[family].train(config, run)
    assert read_log(run)[: len(log)] == log
    assert [record["step"] for record in read_log(run)[len(log) :]] == [3, 3]


def test_an_export_captions_as_it_did(stored):
    expected = json.loads((stored / "expected_of_export.json").read_text())
    images = Dataset(stored / "dataset").examples("test")
    found = PACKAGES["sfa"].load(stored / "export").hypotheses(images, count=2)
    assert [[text for text, _ in row] for row in found] == expected["captions"]
    scores = [[score for _, score in row] for row in found]
    np.testing.assert_allclose(scores, expected["log_probabilities"], atol=1e-3)


def test_a_run_with_averaging_and_decay_goes_on_as_it_would_have(stored, tmp_path):
    expected = json.loads((stored / "expected_of_export.json").read_text())
    run = shutil.copytree(stored / "averaged", tmp_path / "run")
    config = PACKAGES["sfa"].load(run).config
    config.data.path, config.xe.steps = str(stored / "dataset"), 36
    PACKAGES["sfa"].train(config, run)
    average = Checkpoints(RunFolder(run)).latest().optimizer["average.output.bias"]
    np.testing.assert_allclose(average, expected["average_output_bias_at_step_36"], atol=1e-3)
