"""What earlier releases stored still opens. These synthetic files are never regenerated."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sfa_jax
import tcic_jax
import vlm_jax
from caption_core.config import settings
from caption_core.modeling.model import weights_of
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.upgrade import upgrade
from input_pipeline import Dataset, prepare
from tests.photos import studio
from tests.readers.files import write_json
from tests.support import PACKAGES, read_log

V1, V2, V3 = (Path(__file__).parent / name for name in ("v1", "v2", "v3"))
# Those of V3, whose photos went through the tiny random encoders that lie beside them.
MODELS = {"fit": sfa_jax, "fit/next": sfa_jax, "tcic": tcic_jax, "export": tcic_jax}
MODELS |= {"vlm": vlm_jax, "vlm_export": vlm_jax}


def expected_of(stored, name="expected.json"):
    return json.loads((stored / name).read_text())


def assert_hypotheses(captioner, images, expected):
    found = captioner.hypotheses(images, count=2)
    assert [[text for text, _ in row] for row in found] == expected["captions"]
    scores = [[score for _, score in row] for row in found]
    np.testing.assert_allclose(scores, expected["log_probabilities"], atol=1e-3)


@pytest.mark.parametrize("stored", [V1, V2, V3], ids=["v1", "v2", "v3"])
def test_the_feature_file_still_gives_the_dataset(stored, tmp_path):
    files = {"--captions": next(stored.glob("captions.*")), "--features": stored / "features.h5"}
    old = Dataset(stored / "dataset")
    splits = write_json(tmp_path / "s.json", dict(zip(old.file_names, old.splits, strict=True)))
    files |= {"--out": tmp_path / "new", "--min-count": 2, "--splits": splits}
    prepare.main([f"{flag}={value}" for flag, value in files.items()])
    new = Dataset(tmp_path / "new")
    assert (old.ids, old.schema.vocabulary) == (new.ids, new.schema.vocabulary)
    for index in range(len(old)):
        assert old.captions(index) == new.captions(index)
        np.testing.assert_equal(old.tokens(index), new.tokens(index))
        for field in ("features", "boxes", "labels", "relations", "scenes"):
            assert np.array_equal(getattr(old[index], field), getattr(new[index], field))


@pytest.mark.parametrize("family", PACKAGES)
def test_a_first_run_captions(family):
    expected, captioner = expected_of(V1)[family], PACKAGES[family].load(V1 / family)
    assert sorted(weights_of(captioner.model)) == expected["weights"]
    assert captioner.caption(Dataset(V1 / "dataset").examples("test")) == expected["captions"]


@pytest.mark.parametrize(("family", "name"), [("tcic", "tcic"), ("sfa", "sfa"), ("sfa", "export")])
def test_a_run_or_export_captions_features_and_photos(family, name, monkeypatch):
    expected, captioner = expected_of(V2)[name], PACKAGES[family].load(V2 / name)
    assert captioner.stage == expected["stage"]
    assert_hypotheses(captioner, Dataset(V2 / "dataset").examples("test"), expected)
    studio.use_mean_colours(monkeypatch)
    assert_hypotheses(captioner, sorted((V2 / "photos").iterdir()), expected)


@pytest.mark.parametrize("name", MODELS)
def test_a_third_run_export_or_fit_captions_photos(name, monkeypatch, in_float32):
    monkeypatch.chdir(V3)
    expected, captioner = expected_of(V3)[name], MODELS[name].load(name)
    photos = sorted((V3 / "photos").iterdir())[:4]  # the second is partly transparent
    assert captioner.stage == expected["stage"]
    assert_hypotheses(captioner, photos, expected)
    familiarity = [found.familiarity for found in captioner.familiarity(photos)]
    np.testing.assert_allclose(familiarity, expected["familiarity"], atol=0.01)


def test_a_fit_takes_its_waiting_model_and_then_more_photos(tmp_path, monkeypatch, in_float32):
    monkeypatch.chdir(shutil.copytree(V3, tmp_path / "copy"))
    waiting = Dataset("fit/next/data")
    assert sfa_jax.fit("photos", "captions.csv", "fit", replace=True).step == 1
    assert Dataset("fit/data").fingerprint == waiting.fingerprint
    studio.draw("green", (30, 50)).save("photos/new.png")
    with Path("captions.csv").open("a") as table:
        table.write("new.png,A green door.\n")
    assert "door" in sfa_jax.fit("photos", "captions.csv", "fit", replace=True).vocabulary.words
    assert Dataset("fit/data").splits[:36].tolist() == waiting.splits.tolist()


def test_a_run_under_way_goes_on_under_the_command_that_began_it(tmp_path, command):
    expected = expected_of(V2)["under_way"]
    run = shutil.copytree(V2 / "under_way", tmp_path / "run")
    flags = [*expected["flags"], f"--config.data.path={V2 / 'dataset'}", "--workdir", run]
    command("tcic", "--config", expected["recipe"], *flags)
    losses = [line["loss"] for line in read_log(run) if line["stage"] == "xe" and "loss" in line]
    np.testing.assert_allclose(losses, expected["xe_losses"], rtol=2e-3)
    assert read_log(run)[-1]["stage"] == "rl"


@pytest.mark.parametrize(
    ("stored", "family"), [(V1, "tcic"), (V1, "sfa"), (V2, "sfa"), (V3, "tcic")]
)
def test_a_finished_run_trains_further(stored, tmp_path, family):
    run = shutil.copytree(stored / family, tmp_path / "run")
    config, log = PACKAGES[family].load(run).config, read_log(run)
    config.data.path, config.rl.steps = str(stored / "dataset"), 3
    PACKAGES[family].train(config, run)
    assert read_log(run)[: len(log)] == log
    assert [record["step"] for record in read_log(run)[len(log) :]] == [3, 3]


def test_a_first_export_captions_as_it_did():
    images, expected = Dataset(V1 / "dataset").examples("test"), "expected_of_export.json"
    assert_hypotheses(PACKAGES["sfa"].load(V1 / "export"), images, expected_of(V1, expected))


def test_a_run_with_averaging_and_decay_goes_on_as_it_would_have(tmp_path):
    expected = expected_of(V1, "expected_of_export.json")
    run = shutil.copytree(V1 / "averaged", tmp_path / "run")
    config = PACKAGES["sfa"].load(run).config
    config.data.path, config.xe.steps = str(V1 / "dataset"), 36
    PACKAGES["sfa"].train(config, run)
    average = Checkpoints(RunFolder(run)).latest().optimizer["average.output.bias"]
    np.testing.assert_allclose(average, expected["average_output_bias_at_step_36"], atol=1e-3)


@pytest.mark.parametrize("family", PACKAGES)
def test_no_setting_of_a_stored_run_depends_on_todays_defaults(family):
    keys = settings.flatten(PACKAGES[family].get_config())
    for stored in (V1, V2):
        document = RunFolder(stored / family).document()
        values = upgrade(settings.flatten(document["config"]), document["version"], keys)
        assert values.keys() == keys.keys()
        assert values["data.loader"] == "numpy"


def test_a_key_that_another_family_has_added_takes_its_default():
    def defaults():
        config = PACKAGES["tcic"].get_config()
        with config.unlocked():
            config.model.gate, config.model.balance_themes = 0.5, True
        return config

    family = dataclasses.replace(PACKAGES["tcic"].FAMILY, defaults=defaults)
    model = RunFolder(V1 / "tcic").config(family).model
    assert (model.gate, model.balance_themes) == (0.5, False)
