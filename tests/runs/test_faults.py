"""Interruptions, damage and changes of mind."""

import json
import os
import resource
import shutil
import signal

import jax
import numpy as np
import pytest

import sfa_jax
from caption_core.runs import folder
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.training.stage import Stage
from caption_core.training.validator import Validation, Validator
from input_pipeline import UserError
from tests.support import (
    PACKAGES,
    finish,
    read_log,
    start_python,
    tiny_config,
    train_arguments,
    write_dataset,
)


def latest(run):
    return Checkpoints(RunFolder(run)).latest()


def assert_identical(run, other):
    np.testing.assert_equal(latest(run)[:2], latest(other)[:2])
    assert read_log(run) == read_log(other)
    for name in ("val_results.json", "val_scores.json"):
        assert (run / "eval" / name).read_text() == (other / "eval" / name).read_text()


@pytest.fixture
def before_steps(monkeypatch):
    """Has `action(stage, number, batch)` called before each step; it may return another batch."""

    def install(action):
        def step(stage, state, batch):
            changed = action(stage.name, int(state.step) + 1, batch)
            return real_step(stage, state, batch if changed is None else changed)

        monkeypatch.setattr(Stage, "step", step)

    real_step = Stage.step
    return install


@pytest.mark.parametrize("family", PACKAGES)
def test_kills_at_random_moments_change_nothing(family):
    output, _ = finish(start_python("-m", "benchmarks.kills", "--family", family, "--kills", 2))
    assert "2 kills; the run is bit-identical" in output


def test_signals_save_and_the_run_resumes_exactly(
    finished_run, tiny_dataset, tmp_path, before_steps, command, messages
):
    expected, signals = finished_run("sfa"), {("xe", 5): signal.SIGTERM, ("rl", 1): signal.SIGINT}
    before_steps(lambda *at: os.kill(os.getpid(), signals[at[:2]]) if at[:2] in signals else None)
    for (stage, step), number in signals.items():
        command("sfa", *train_arguments("sfa", tiny_dataset, tmp_path), status=128 + number)
        assert f"saved at {stage} step {step}. Run the same command again" in messages.text
    command("sfa", *train_arguments("sfa", tiny_dataset, tmp_path))
    assert_identical(tmp_path, expected)


def test_a_signal_during_a_stages_last_validation_is_not_lost(
    tiny_dataset, tmp_path, monkeypatch, command
):
    def validate(*_):
        os.kill(os.getpid(), signal.SIGTERM)
        return Validation(0.1, 0.0, [])

    monkeypatch.setattr(Validator, "__call__", validate)
    command("sfa", *train_arguments("sfa", tiny_dataset, tmp_path, eval_every=99), status=143)
    assert (latest(tmp_path).progress.stage, latest(tmp_path).progress.step) == ("xe", 12)


def test_a_run_without_its_checkpoints_keeps_its_weights(sfa_run, tiny_dataset, command):
    shutil.rmtree(sfa_run / "checkpoints")
    files = sorted(sfa_run.rglob("*"))
    assert "init_from" in command("sfa", *train_arguments("sfa", tiny_dataset, sfa_run), status=2)
    assert sorted(sfa_run.rglob("*")) == files


def test_damaged_best_weights_are_passed_over(sfa_run, messages):
    for best in (sfa_run / "best").glob("xe-*"):
        cut_short(best)
    assert sfa_jax.load(sfa_run).stage == "rl"
    assert "is damaged" in messages.text


def test_a_stage_that_has_ended_takes_no_new_settings(sfa_run, tiny_dataset, command):
    arguments = train_arguments("sfa", tiny_dataset, sfa_run, rl__samples=2)
    assert "the stage has ended" in command("sfa", *arguments, status=2)


def test_updates_that_are_not_finite_are_skipped_and_five_in_a_row_stop_the_run(
    tiny_dataset, tmp_path, before_steps
):
    def spoil(stage, step, batch):
        return batch._replace(features=batch.features * np.nan) if step == 2 or step > 4 else None

    before_steps(spoil)
    with pytest.raises(UserError, match=r"xe step 9: .*not finite \(images 1\d\d, 1\d\d"):
        sfa_jax.train(tiny_config("sfa", tiny_dataset), tmp_path)
    assert read_log(tmp_path)[0]["skipped"] == 1
    assert np.isfinite(read_log(tmp_path)[0]["loss"])
    assert latest(tmp_path).progress.step == 4
    assert all(np.isfinite(array).all() for array in latest(tmp_path).weights.values())


def cut_short(checkpoint):
    max(checkpoint.glob("weights/**/d/*"), key=lambda path: path.stat().st_size).write_bytes(b"x")


def flip_a_bit(checkpoint):
    path = max(checkpoint.glob("optimizer/ocdbt*/d/*"), key=lambda path: path.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit, lambda c: shutil.rmtree(c / "notes")])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    finished_run, sfa_run, tiny_dataset, messages, damage
):
    damage(sfa_run / "checkpoints/rl-0000004")
    sfa_jax.train(tiny_config("sfa", tiny_dataset), sfa_run)
    assert "rl-0000004 is damaged" in messages.text
    assert "Resuming from rl step 2" in messages.text
    assert_identical(sfa_run, finished_run("sfa"))


def test_a_disk_that_takes_no_more(sfa_run, tiny_dataset, before_steps, messages):
    """A limit on file sizes makes real writes fail part-way, as a full disk does."""
    limits, before = resource.getrlimit(resource.RLIMIT_FSIZE), latest(sfa_run)
    config = tiny_config("sfa", tiny_dataset, rl__steps=7, log_every=50)
    before_steps(
        lambda _, step, __: (
            resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1])) if step == 6 else None
        )
    )
    try:
        with pytest.raises(UserError, match=r"(?s)rl-0000006 could not be written.*disk is full"):
            sfa_jax.train(config, sfa_run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    np.testing.assert_equal(latest(sfa_run)[:2], before[:2])
    before_steps(lambda *_: None)
    sfa_jax.train(config, sfa_run)
    assert latest(sfa_run).progress.step == 7


def test_running_out_of_memory_names_the_setting(tiny_dataset, tmp_path, before_steps):
    before_steps(lambda *_: jax.block_until_ready(jax.numpy.zeros(2**50, "uint8")))
    with pytest.raises(UserError, match=r"out of memory\. Raise xe\.accumulation"):
        sfa_jax.train(tiny_config("sfa", tiny_dataset), tmp_path)


def test_a_live_run_refuses_a_second_trainer_and_can_be_evaluated(
    sfa_run, tiny_dataset, before_steps
):
    arguments, seen = train_arguments("sfa", tiny_dataset, sfa_run), []

    def meanwhile(*_):
        seen.append(finish(start_python("-m", "sfa_jax.main", *arguments), status=2)[1])
        seen.append(finish(start_python("-m", "sfa_jax.main", "evaluate", "--workdir", sfa_run))[0])

    before_steps(meanwhile)
    sfa_jax.train(tiny_config("sfa", tiny_dataset, rl__steps=5), sfa_run)
    assert "Another trainer" in seen[0]
    assert "CIDEr" in seen[1]


def test_changes_that_a_run_cannot_take_are_all_listed(sfa_run, tmp_path, command):
    other = write_dataset(tmp_path / "other", animals=("ant", "bee"))
    changes = {"model__hidden_size": 8, "seed": 1, "rl__batch_size": 4, "xe__learning_rate": 0.1}
    stored = (sfa_run / "config.json").read_text()
    error = command("sfa", *train_arguments("sfa", other, sfa_run, **changes), status=2)
    for words in ["another vocabulary", "model.hidden_size: 16 -> 8", "seed", "rl.batch_size"]:
        assert words in error
    assert "xe.learning_rate: 0.02 -> 0.1 (the run has left" in error
    assert "init_from" in error
    assert (sfa_run / "config.json").read_text() == stored


def test_other_changes_take_effect_and_are_announced(sfa_run, tiny_dataset, tmp_path, messages):
    moved, before = shutil.copytree(tiny_dataset.path, tmp_path / "moved"), latest(sfa_run)
    changes = {"rl__steps": 6, "rl__learning_rate": 0.0, "rl__accumulation": 2, "rl__epochs": 9}
    sfa_jax.train(tiny_config("sfa", tiny_dataset, data__path=str(moved), **changes), sfa_run)
    for words in ["rl.steps: 4 -> 6", "rl.learning_rate", "rl.accumulation: 1 -> 2", "no effect"]:
        assert words in messages.text
    assert latest(sfa_run).progress.step == 6
    np.testing.assert_equal(latest(sfa_run).weights, before.weights)
    assert json.loads((sfa_run / "config.json").read_text())["config"]["rl"]["steps"] == 6


def test_storage_without_locks_or_appends(
    finished_run, tiny_dataset, tmp_path, monkeypatch, messages
):
    expected, path_type = finished_run("sfa"), type(RunFolder(tmp_path).path)

    def open_without_appending(path, mode="r", **options):
        assert "a" not in mode
        return real_open(path, mode, **options)

    real_open = path_type.open
    monkeypatch.setattr(path_type, "open", open_without_appending)
    monkeypatch.setattr(folder, "_CLOUD_MOUNTS", (str(tmp_path),))
    sfa_jax.train(tiny_config("sfa", tiny_dataset), tmp_path)
    assert "cannot be locked" in messages.text
    assert not (tmp_path / ".lock").exists()
    assert_identical(tmp_path, expected)
