"""Which weights a run hands back."""

import json

import numpy as np
import optax
import pytest

import sfa_jax
from caption_core.captioner import Captioner
from caption_core.training import validator
from caption_core.training.trainer import train_and_evaluate
from caption_core.writing.confidence import Draft
from tests.support import MAX_WORDS, PACKAGES, read_log, tiny_config


@pytest.mark.parametrize("better", ["xe", "rl"])
def test_the_stage_that_is_ahead_at_all_is_kept_and_each_is_decoded_once(
    sfa_run, tiny_dataset, monkeypatch, better
):
    references = [tiny_dataset.captions(i)[0].lower()[:-1] for i in tiny_dataset.indices("val")]
    decoded = []

    def drafts(captioner, *_, **__):
        decoded.append(captioner.stage)
        captions = references if captioner.stage == better else ["a", *references[1:]]
        return [Draft.of(caption, False, [], np.zeros(0)) for caption in captions]

    monkeypatch.setattr(Captioner, "drafts", drafts)
    monkeypatch.setattr(validator, "FEWEST_TO_CHOOSE_BY", 11)
    config = tiny_config("sfa", tiny_dataset, decode__length_penalty=1.0)
    captioner, scored = train_and_evaluate(config, sfa_run, sfa_jax.FAMILY, yardsticks=True)
    assert (captioner.stage, scored.captions, decoded) == (better, references, ["xe", "rl"])
    assert scored.yardsticks


def test_the_choice_is_by_the_runs_own_decoding_and_is_kept(
    sfa_run, tiny_dataset, monkeypatch, messages, command
):
    assert sfa_jax.load(sfa_run).stage == "rl"  # the split is too small to choose by
    monkeypatch.setattr(validator, "FEWEST_TO_CHOOSE_BY", 11)
    kept = sfa_jax.train(tiny_config("sfa", tiny_dataset, decode__length_penalty=1.0), sfa_run)
    said = next(line for line in messages.messages if line.startswith(f"Keeping the {kept.stage}"))
    scores = {}
    for stage in ("xe", "rl"):
        printed = command("sfa", "evaluate", "--workdir", sfa_run, "--stage", stage, "--json")
        scores[stage] = json.loads(printed)["CIDEr"]
        assert f"{100 * scores[stage]:.1f} after {stage}" in said
    assert scores[sfa_jax.load(sfa_run).stage] == max(scores.values())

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
