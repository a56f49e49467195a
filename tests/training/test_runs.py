"""Whole runs: what they write, and what can be done with them."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sfa_jax
from caption_core import greedy
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runtime.devices import Devices
from caption_core.training import validator
from caption_core.training.stage import Stage
from caption_core.training.transfer import keep_what_weights_expect, transfer_weights
from caption_core.training.validator import Validation, Validator
from input_pipeline import Example, UserError
from input_pipeline.data.schema import FeatureScale
from tests.support import (
    ANIMALS,
    MAX_WORDS,
    PACKAGES,
    finish,
    read_log,
    start_python,
    tiny_config,
    tiny_settings,
    write_dataset,
)

both_families = pytest.mark.parametrize("family", PACKAGES)


def weights(run, stage=None):
    return Checkpoints(RunFolder(run)).best(stage).weights


@both_families
def test_a_run_learns_and_logs_both_stages(finished_run, family):
    run, log = finished_run(family), read_log(finished_run(family))
    losses = [(r["stage"], r["step"]) for r in log if "loss" in r]
    scores = [(r["stage"], r["step"]) for r in log if "CIDEr" in r]
    assert losses == [("xe", 3), ("xe", 6), ("xe", 9), ("xe", 12), ("rl", 3), ("rl", 4)]
    assert scores == [("xe", 8), ("xe", 12), ("rl", 4)]
    xe = [r["loss"] for r in log if "loss" in r and r["stage"] == "xe"]
    assert xe[-1] < 0.75 * xe[0]
    assert sorted(p.name for p in (run / "checkpoints").iterdir()) == ["rl-0000002", "rl-0000004"]

    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("xe/loss")] == pytest.approx(xe)
    assert (
        log[-1]["captions"][0]
        in events.Tensors("rl/captions")[0].tensor_proto.string_val[0].decode()
    )
    assert 0 <= events.Scalars("xe/data_wait_share")[0].value <= 1


@both_families
def test_evaluate_agrees_with_validation_and_with_python(
    finished_run, tiny_dataset, family, command
):
    run = finished_run(family)
    printed = command(family, "evaluate", "--workdir", run, "--stage", "rl", "--beam-size", 1)
    scores = json.loads((run / "eval/val_rl_greedy_scores.json").read_text())
    assert scores["CIDEr"] == pytest.approx(read_log(run)[-1]["CIDEr"], abs=1e-4)
    assert f"{100 * scores['Bleu_4']:.1f}" in printed
    assert "synthetic" in printed

    results = json.loads((run / "eval/val_results.json").read_text())
    assert [r["image_id"] for r in results] == list(range(126, 137))
    captions = PACKAGES[family].load(run).caption(tiny_dataset.examples("val"))
    assert [r["caption"] for r in results] == captions


def test_a_split_without_references_gets_captions_and_a_reason(sfa_run, command):
    printed = command("sfa", "evaluate", "--workdir", sfa_run, "--split", "test")
    assert "no reference captions" in printed
    assert len(json.loads((sfa_run / "eval/test_results.json").read_text())) == 3
    assert not (sfa_run / "eval/test_scores.json").exists()


def test_a_run_captions_ones_own_arrays_as_it_does_a_datasets(sfa_run, tiny_dataset):
    captioner, examples = sfa_jax.load(sfa_run), tiny_dataset.examples("val")
    own = [Example(e.features.astype(float), scenes=e.scenes.tolist()) for e in examples]
    assert captioner.caption(own) == captioner.caption(examples)
    assert sfa_jax.load([sfa_run, sfa_run]).caption(own) == captioner.caption(own)
    assert captioner.caption([]) == []
    for images, cause in [
        ([examples[0].features], "has no scenes"),
        ([dataclasses.replace(own[0], features=np.ones((2, 9)))], "width 9"),
        ([dataclasses.replace(own[0], features=np.full((2, 6), np.nan))], "not finite"),
        (["dog.jpg"], "not from `fit` or `extract`"),
    ]:
        with pytest.raises(UserError, match=cause):
            captioner.caption(images)


def test_the_loaded_model_is_a_plain_module(sfa_run, tiny_dataset):
    captioner = sfa_jax.load(sfa_run)
    batch = next(tiny_dataset.batches("val", batch_size=11, loader="numpy"))
    assert isinstance(captioner.model, sfa_jax.SFA)
    tokens = greedy(captioner.model, batch, max_words=MAX_WORDS)
    expected = captioner.caption(tiny_dataset.examples("val"), beam_size=1)
    assert sorted(map(captioner.schema.vocabulary.decode, tokens.tolist())) == sorted(expected)


def test_patience_ends_a_stage_and_rl_starts_from_its_best(
    tiny_dataset, tmp_path, monkeypatch, messages
):
    scores = iter([0.1, 0.5, 0.4, 0.5, 0.2])
    monkeypatch.setattr(Validator, "__call__", lambda *_: Validation(next(scores), 0.0, []))
    monkeypatch.setattr(validator, "FEWEST_TO_CHOOSE_BY", 11)
    config = tiny_config("sfa", tiny_dataset, patience=2, eval_every=0, xe__steps=None)
    config.rl.update(learning_rate=0, steps=0)
    sfa_jax.train(config, tmp_path)
    assert (read_log(tmp_path)[-1]["step"], "loss" in read_log(tmp_path)[-1]) == (20, True)
    config.xe.epochs, config.rl.steps = 99, 4
    captioner = sfa_jax.train(config, tmp_path)
    assert "no effect unless patience is raised" in messages.text
    validations = [(r["stage"], r["step"]) for r in read_log(tmp_path) if "CIDEr" in r]
    assert validations == [("xe", 5), ("xe", 10), ("xe", 15), ("xe", 20), ("rl", 4)]
    assert (captioner.stage, captioner.step) == ("xe", 10)
    np.testing.assert_equal(weights(tmp_path, "rl"), weights(tmp_path, "xe"))


@pytest.mark.parametrize(("at_trial", "last"), [(0.5, 3), (0.6, 10)])
def test_rl_goes_on_only_if_its_trial_beats_xe(tiny_dataset, tmp_path, monkeypatch, at_trial, last):
    scores = iter([0.5, at_trial, 0.1, 0.1])
    monkeypatch.setattr(Validator, "__call__", lambda *_: Validation(next(scores), 0.0, []))
    monkeypatch.setattr(validator, "FEWEST_TO_CHOOSE_BY", 11)
    config = tiny_config("sfa", tiny_dataset, eval_every=0, xe__steps=5, rl__steps=None)
    config.rl.update(epochs=2, trial=0.3)
    for _ in range(2):  # a second call finds the run finished
        sfa_jax.train(config, tmp_path)
        assert (read_log(tmp_path)[-1]["stage"], read_log(tmp_path)[-1]["step"]) == ("rl", last)


def test_with_too_few_images_to_choose_by_a_stage_ends_at_its_trial(tiny_dataset):
    config = tiny_config("sfa", tiny_dataset, xe__steps=None, xe__epochs=4, xe__trial=0.4)
    assert Stage("xe", config, sfa_jax.FAMILY, tiny_dataset, Devices(count=1)).steps == 8


@both_families
def test_bfloat16_trains_through_both_stages(finished_run, tiny_dataset, tmp_path, family):
    PACKAGES[family].train(tiny_config(family, tiny_dataset, dtype="bfloat16"), tmp_path)
    found, exact = read_log(tmp_path), read_log(finished_run(family))
    assert found[0]["loss"] != exact[0]["loss"]
    assert found[0]["loss"] == pytest.approx(exact[0]["loss"], rel=0.02)
    assert (found[-2]["skipped"], found[-2]["reward"] > 0) == (0, True)
    assert {array.dtype.name for array in weights(tmp_path).values()} == {"float32"}


def test_init_from_matches_words_by_name(sfa_run, tiny_dataset, tmp_path, messages):
    other = write_dataset(tmp_path / "other", animals=("ant", "bee", *ANIMALS[:2]))
    config = tiny_config("sfa", other, init_from=str(sfa_run), xe__steps=0, rl__learning_rate=0.0)
    captioner = sfa_jax.train(config, tmp_path / "run")
    before, after = weights(sfa_run), weights(tmp_path / "run")
    old, new = (d.schema.vocabulary.words.index("dog") for d in (tiny_dataset, other))
    assert old != new
    assert np.array_equal(after["words.embedding"][new], before["words.embedding"][old])
    assert np.array_equal(after["output.kernel"][:, new], before["output.kernel"][:, old])
    assert np.array_equal(after["second.kernel"], before["second.kernel"])
    assert f"words: {other.schema.vocabulary.size - 2} matched, 2 new" in messages.text
    assert captioner.stage == "rl"

    config.model.hidden_size = 8
    with pytest.raises(UserError, match=r"init_from: .* has shape"):
        sfa_jax.train(config, tmp_path / "narrow")


def test_init_from_keeps_the_word_prior_that_its_weights_have(sfa_run, tiny_dataset):
    config = tiny_config("sfa", tiny_dataset, init_from=str(sfa_run), model__word_prior=64)
    keep_what_weights_expect(config, sfa_jax.FAMILY, ())
    assert config.model.word_prior == 0


def test_init_from_knows_an_extractor_by_its_digest(tiny_dataset):
    def transfer(**changes):
        encoder = {"model": "/a/siglip", "revision": None, "sha256": "12"}
        ours, theirs = (
            dataclasses.replace(tiny_dataset.schema, sources={"features": {"encoder": each}})
            for each in (encoder, encoder | changes)
        )
        return transfer_weights({"w": np.zeros(2)}, ours, {"w": np.ones(2)}, theirs, {})

    assert transfer(model="google/siglip", revision="abc")["w"].all()
    assert transfer(sha256="12+56")["w"].all()  # the same model, as newer recipes know it
    with pytest.raises(UserError, match="would misread"):
        transfer(sha256="34")


def test_init_from_refuses_features_at_another_scale(tiny_dataset):
    scaled = dataclasses.replace(tiny_dataset.schema, feature_scale=FeatureScale(2.0**-12, 1.0))
    with pytest.raises(UserError, match="another scale"):
        transfer_weights({}, scaled, {}, tiny_dataset.schema, {})


def test_a_moved_run_captions_without_its_dataset(tiny_dataset, sfa_run, command):
    document = json.loads((sfa_run / "config.json").read_text())
    document["config"]["data"]["path"] = str(sfa_run / "gone")
    (sfa_run / "config.json").write_text(json.dumps(document))
    shutil.rmtree(sfa_run / "checkpoints")
    assert len(sfa_jax.load(sfa_run).caption(tiny_dataset.examples("val"))) == 11
    assert "--data" in command("sfa", "evaluate", "--workdir", sfa_run, status=2)
    assert "CIDEr" in command("sfa", "evaluate", "--workdir", sfa_run, "--data", tiny_dataset.path)


def test_the_numpy_loader_trains_without_tensorflow_or_pycocoevalcap(
    finished_run, tiny_dataset, tmp_path
):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "torch", "pycocoevalcap"]))
import jax._src.xla_bridge, sfa_jax, tcic_jax
sfa_jax.train, tcic_jax.train
assert not jax._src.xla_bridge.backends_are_initialized()
config = sfa_jax.get_config("sfa_coco")
config.update_from_flattened_dict({tiny_settings("sfa", tiny_dataset)})
sfa_jax.train(config, {str(tmp_path)!r})
"""
    expected = json.loads((finished_run("sfa") / "eval/val_scores.json").read_text())
    finish(start_python("-c", script))
    scores = json.loads((tmp_path / "eval/val_scores.json").read_text())
    assert scores["signature"] == expected["signature"]
    for key in ("Bleu_4", "CIDEr"):
        assert scores[key] == pytest.approx(expected[key], abs=1e-4)


@both_families
def test_help_does_not_load_jax(family):
    output, imports = finish(start_python("-X", "importtime", "-m", f"{family}_jax.main", "--help"))
    assert "evaluate" in output
    assert "argparse" in imports
    assert " jax\n" not in imports
