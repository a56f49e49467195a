"""The config that a run begins with, and the one that it goes on with."""

import copy
import json

import pytest

import sfa_jax
from caption_core.config import settings
from caption_core.config.recipe_files import origin_of
from caption_core.runs.folder import RunFolder
from caption_core.training import trainer
from caption_core.training.resuming import keep_origin, resumed_config
from caption_core.training.stage import Stage
from tests.readers.files import make_photos
from tests.support import read_log


@pytest.fixture
def resume(tmp_path):
    """The config that goes on, where a run began from one config and is given another."""

    def resumed(began, now, **stored):
        keep_origin(RunFolder(tmp_path), origin_of(began))
        values = settings.flatten(began) | {"data.path": "/data", "data.max_words": 31} | stored
        return resumed_config(
            RunFolder(tmp_path), settings.assign(sfa_jax.FAMILY.defaults(), values), now
        )

    return resumed


def test_a_run_keeps_its_settings_under_those_that_are_set_again(resume, messages):
    stored = {"rl.epochs": 0, "decode.beam_size": 24, "rl.samples": 7}
    now = sfa_jax.get_config("sfa_small")
    now.decode.beam_size = 3  # as the recipe has it
    config = resume(sfa_jax.get_config("sfa_small"), now, **stored)
    assert (config.rl.epochs, config.rl.samples, config.decode.beam_size) == (0, 7, 3)
    assert (config.data.path, config.data.max_words) == ("/data", 31)
    assert messages.messages[0].endswith("others: rl.epochs=0.0 rl.samples=7")


def test_another_recipe_or_a_copy_is_meant_whole(resume):
    began = sfa_jax.get_config("sfa_small")
    for now in (sfa_jax.get_config("sfa_flickr8k"), copy.deepcopy(began)):
        expected = settings.flatten(now) | {"data.path": "/data"}
        assert settings.flatten(resume(began, now, seed=5)) == expected


def test_each_edit_of_ones_own_recipe_counts(resume, tmp_path):
    def own(*lines):
        body = ["config = sfa_jax.get_config('sfa_small')", *lines, "return config"]
        path = tmp_path / "mine.py"
        path.write_text("\n    ".join(["import sfa_jax\ndef get_config():", *body]))
        return sfa_jax.get_config(path)

    began = own("config.rl.epochs = 1", "config.rl.steps = 0")
    config = resume(began, own("config.rl.epochs = 2", "config.patience = 9"), seed=5)
    assert (config.rl.epochs, config.rl.steps, config.patience, config.seed) == (2, None, 9, 5)


def test_a_workdir_alone_resumes(sfa_run, tmp_path, command):
    command("sfa", "train", "--workdir", sfa_run, "--config.rl.steps=5")
    assert read_log(sfa_run)[-1]["step"] == 5
    assert "--config" in command("sfa", "train", "--workdir", tmp_path / "none", status=2)


@pytest.fixture
def begin(monkeypatch, tmp_path):
    """Goes as far as a run's first step, and gives its stored config and its first stage."""

    def stop(stage, *_):
        raise StopIteration(stage)

    def begun(dataset, **changes):
        config = settings.assign(sfa_jax.get_config("sfa_small"), changes)
        config.data.path = str(dataset.path)
        config.model.update(concepts=0, scenes="none")
        with pytest.raises(StopIteration) as stopped:
            sfa_jax.train(config, tmp_path / "run")
        return json.loads((tmp_path / "run/config.json").read_text())["config"], stopped.value.value

    monkeypatch.setattr(Stage, "initial_state", stop)
    monkeypatch.setattr(trainer, "first_weights", lambda *_: {})
    # init_from names no real run.
    monkeypatch.setattr(trainer, "keep_what_weights_expect", lambda *_: None)
    return begun


def test_the_longest_caption_comes_from_the_data_unless_it_is_given(shop, begin, messages):
    shop.photos = make_photos(splits=["train"] * 8 + ["val"] * 2)
    shop.photos[0].captions[0], shop.photos[-1].captions[0] = "a " * 43, "a " * 60
    dataset = shop.prepare()
    assert begin(dataset)[0]["data"]["max_words"] == 43
    assert "data.max_words=43 keeps 100.0%" in messages.text
    assert begin(dataset, **{"data.max_words": 9})[0]["data"]["max_words"] == 9


def test_fine_tuning_takes_as_many_passes_as_it_has_epochs(tiny_dataset, begin):
    assert begin(tiny_dataset)[1].steps == 20 * 16
    stored, stage = begin(tiny_dataset, init_from="other")
    assert (stage.steps, stage.plan.steps_per_epoch, stored["min_epoch_steps"]) == (20, 1, 0)
    assert begin(tiny_dataset, init_from="other", min_epoch_steps=32)[1].steps == 20 * 32
