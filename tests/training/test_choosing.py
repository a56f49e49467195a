"""Which weights a run hands back, and which recipe it goes on with."""

import json

import numpy as np
import optax
import pytest
from scipy import stats

import sfa_jax
from caption_core.config import settings
from caption_core.config.recipe_files import earlier_values, override
from caption_core.runs.folder import RunFolder
from caption_core.training import validator
from caption_core.training.resuming import keep_earlier_recipe
from caption_core.training.stage_choice import compare_stages
from tests.support import MAX_WORDS, PACKAGES, read_log, tiny_config


def test_rl_is_kept_only_where_a_paired_test_finds_it_ahead():
    random, kept = np.random.default_rng(0), []
    for gain in np.linspace(-0.02, 0.06, 40):
        xe = random.gamma(2, 0.4, 1000)
        rl = xe + random.normal(gain, 0.4, 1000)
        kept.append(compare_stages(xe, rl)[0])
        is_ahead = stats.ttest_rel(rl, xe, alternative="greater").pvalue < 0.05
        assert kept[-1] == ("rl" if is_ahead else "xe")
    assert set(kept) == {"xe", "rl"}
    assert compare_stages(xe, xe)[0] == "xe"


def test_the_choice_is_by_the_runs_own_decoding_and_is_kept(
    sfa_run, tiny_dataset, monkeypatch, messages, command
):
    assert sfa_jax.load(sfa_run).stage == "rl"  # the split is too small to choose by
    monkeypatch.setattr(validator, "FEWEST_TO_CHOOSE_BY", 11)
    config = tiny_config("sfa", tiny_dataset, decode__length_penalty=1.0)
    assert sfa_jax.train(config, sfa_run).stage == sfa_jax.load(sfa_run).stage == "xe"
    said = next(line for line in messages.messages if line.startswith("Keeping the xe weights"))
    for stage in ("xe", "rl"):
        printed = command("sfa", "evaluate", "--workdir", sfa_run, "--stage", stage, "--json")
        assert f"{100 * json.loads(printed)['CIDEr']:.1f} after {stage}" in said

    (sfa_run / "choice.json").write_text("{")
    sfa_jax.load(sfa_run)
    assert "choice.json is damaged" in messages.text


def test_a_small_validation_split_keeps_the_last_weights(
    tiny_dataset, tmp_path, monkeypatch, messages
):
    scores = iter([0.9, 0.0, 0.0])
    monkeypatch.setattr(
        validator.Validator, "__call__", lambda *_: validator.Validation(next(scores), 0.0, [])
    )
    config = tiny_config("sfa", tiny_dataset, patience=1, eval_every=0, xe__steps=None, rl__steps=0)
    config.xe.epochs = 3
    assert sfa_jax.train(config, tmp_path).step == 15
    assert "too few to choose weights by" in messages.text


def test_the_validation_loss_is_the_cross_entropy_of_the_split(finished_run, tiny_dataset):
    run, dataset = finished_run("tcic"), tiny_dataset
    model, total, tokens = PACKAGES["tcic"].load(run, "rl").model, 0, 0
    options = {"captions_per_image": 3, "max_words": MAX_WORDS, "buckets": 1, "loader": "numpy"}
    for batch in dataset.batches("val", batch_size=6, stop_step=2, **options):
        targets = optax.smooth_labels(np.eye(dataset.schema.vocabulary.size)[batch.captions], 0.2)
        total += optax.softmax_cross_entropy(model(batch), targets)[batch.captions > 0].sum()
        tokens += (batch.captions > 0).sum()
    assert read_log(run)[-1]["validation_loss"] == pytest.approx(float(total / tokens), rel=1e-4)


def test_a_run_goes_on_with_the_recipe_that_it_began_with(tmp_path, messages):
    began = sfa_jax.get_config("sfa_flickr8k")
    settings.assign(began, {"rl.epochs": 0, "decode.beam_size": 24, "decode.consensus": 128})
    began.rl.samples = 7  # a flag, which is not given again
    (tmp_path / "mine.py").write_text(
        "import sfa_jax\nget_config = lambda: sfa_jax.get_config('sfa_flickr8k')"
    )
    for recipe in ("sfa_flickr8k", tmp_path / "mine.py"):
        now = sfa_jax.get_config(recipe)
        override(now, {"decode.beam_size": 3})
        keep_earlier_recipe(RunFolder(tmp_path), began, now, earlier_values(now))
        assert (now.rl.epochs, now.decode.consensus) == (0, 128)
        assert (now.decode.beam_size, now.rl.samples) == (3, 8)
    assert f"--config.init_from={tmp_path} --config.xe.steps=0" in messages.text
