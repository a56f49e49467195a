"""A run that goes wrong says so, and names the right cause."""

import numpy as np
import pytest

import sfa_jax
from caption_core.decoding.driver import DecodingDriver
from caption_core.training import validator
from input_pipeline import UserError
from input_pipeline.data.features import Features
from tests.support import tiny_config, train_arguments


def test_a_loss_that_blows_up_and_stays_finite_stops_the_run(tiny_dataset, tmp_path):
    with pytest.raises(UserError, match=r"xe step 8: the run has diverged.*xe\.learning_rate"):
        sfa_jax.train(tiny_config("sfa", tiny_dataset, xe__learning_rate=30.0), tmp_path)
    assert not list(tmp_path.glob("best/*"))


def test_one_caption_for_every_image_is_a_failure(
    sfa_run, tiny_dataset, monkeypatch, command, messages
):
    assert not validator.has_collapsed(["a dog", "a cat"] * 20)
    monkeypatch.setattr(validator, "FEWEST_TO_CHOOSE_BY", 11)
    monkeypatch.setattr(DecodingDriver, "decode", lambda *_: np.full((11, 3), 4))
    same = np.full((11, 3), 4), np.ones((11, 3))
    monkeypatch.setattr(DecodingDriver, "weighed", lambda *_: same)
    printed = command("sfa", *train_arguments("sfa", tiny_dataset, sfa_run, rl__steps=5))
    assert printed.endswith("its training has failed.\n")
    assert "rl ended with one caption" in messages.text


def test_damaged_features_are_not_blamed_on_the_learning_rate(tiny_dataset, tmp_path, monkeypatch):
    def read(store, images, real=Features.read):
        for index, features in zip(images, real(store, images), strict=True):
            yield features * np.nan if index == 7 else features

    monkeypatch.setattr(Features, "read", read)
    with pytest.raises(UserError, match=r"is damaged: .* 00007\.jpg\. Restore"):
        sfa_jax.train(tiny_config("sfa", tiny_dataset), tmp_path)
