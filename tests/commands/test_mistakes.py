"""Each exits 2 with its cause and cure, before training starts."""

import json
import shutil

import pytest

from tests.support import train_arguments, write_dataset


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--config", "tcic_cocoa"], ["no recipe", "tcic_coco"]),
        (["--config", "sfa_demo"], ["for sfa", "sfa_jax"]),
        (["--config.xe.learnig_rate=1"], ["no config key", "xe.learning_rate"]),
        (["--config.xe=1"], ["no config key xe"]),
        (["--config.xe.steps", "many"], ["xe.steps", "whole number"]),
        (["--config.xe.batch_size=0"], ["xe.batch_size", "more than 0"]),
        (["--config.xe.learning_rate=nan"], ["xe.learning_rate"]),
        (["--config.rl.reward_end_token=None"], ["rl.reward_end_token is None"]),
        (["--config.model.relations=maybe"], ["true or false"]),
        (["--config.model.graph_mask=both"], ["model.graph_mask", "subject, incident"]),
        (["--config.model.heads=3"], ["multiple of model.heads"]),
        (["--config.model.themes=0"], ["loss.reconstruction_weight"]),
        (["--config.rl.samples=1"], ["rl.baseline=greedy"]),
        (["--config.xe.steps=0", "--config.rl.steps=0"], ["no steps"]),
        (["--config.data.path="], ["data.path is not set", "prepare"]),
        (["--config.data.path=nowhere"], ["does not exist", "prepare"]),
        (["--coordinator", "127.0.0.1:1"], ["--process-count"]),
    ],
)
def test_a_wrong_setting(command, tiny_dataset, tmp_path, flags, words):
    arguments = train_arguments("tcic", tiny_dataset, tmp_path / "run")
    error = command("tcic", *arguments, *flags, status=2)
    assert all(word in error for word in words), error
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("file", ["manifest.json", "features.bin", "images.json"])
def test_a_half_written_dataset(command, tiny_dataset, tmp_path, file):
    copy = shutil.copytree(tiny_dataset.path, tmp_path / "data")
    (copy / file).write_bytes((copy / file).read_bytes()[:-9])
    arguments = train_arguments("sfa", tiny_dataset, tmp_path / "run", data__path=copy)
    error = command("sfa", *arguments, status=2)
    assert file in error
    assert "again" in error


def test_data_that_lacks_what_the_recipe_needs(command, tmp_path, finished_run):
    bare = write_dataset(tmp_path / "data", without=("scenes", "relations", "boxes"), recipe="b")
    for family, words in [
        ("sfa", ["no scenes", "model.scenes=none"]),
        ("tcic", ["no boxes", "no relations", "model.relations=false"]),
    ]:
        error = command(family, *train_arguments(family, bare, tmp_path / "run"), status=2)
        assert all(word in error for word in words), error
    error = command(
        "sfa", "evaluate", "--workdir", finished_run("sfa"), "--data", bare.path, status=2
    )
    assert "features from b, not a" in error


def test_nothing_of_the_users_is_overwritten(command, tiny_dataset, tmp_path, finished_run):
    for name in ("metrics.jsonl", "config.json"):
        (tmp_path / name).write_text('{"mine": 1}')
        command("sfa", *train_arguments("sfa", tiny_dataset, tmp_path), status=2)
    out = ["--out", tmp_path / "config.json"]
    assert "exists" in command("sfa", "evaluate", "--workdir", finished_run("sfa"), *out, status=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}'] * 2


def test_a_wrong_run(command, sfa_run, tmp_path):
    assert "no run" in command("sfa", "evaluate", "--workdir", tmp_path, status=2)
    assert "run of sfa" in command("tcic", "evaluate", "--workdir", sfa_run, status=2)
    assert "It has: test, train, val" in command(
        "sfa", "evaluate", "--workdir", sfa_run, "--split", "dev", status=2
    )
    document = json.loads((sfa_run / "config.json").read_text())
    (sfa_run / "config.json").write_text(json.dumps({**document, "version": 99}))
    assert "run format 99" in command("sfa", "evaluate", "--workdir", sfa_run, status=2)


def test_a_users_own_recipe_is_checked_too(command, tmp_path):
    recipe = tmp_path / "mine.py"
    recipe.write_text("def get_config():\n    return {'model': {'widht': 8}}\n")
    assert "model.width" in command("tcic", "--config", recipe, status=2)
    recipe.write_text("config = 1\n")
    assert "get_config()" in command("tcic", "--config", recipe, status=2)
