"""Each row of both papers' ablations, against the NumPy renderings."""

import dataclasses

import jax
import numpy as np
import pytest

from caption_core.modeling.model import weights_of, with_weights
from input_pipeline.text.vocabulary import PAD
from tests.models import sfa_in_numpy, tcic_in_numpy
from tests.support import OBJECTIVES, random_batch, rows_of, tiny_model

REFERENCES = {"tcic": tcic_in_numpy.Reference, "sfa": sfa_in_numpy.Reference}
NO_TEXT = {"reconstruction_weight": 0, "alignment_weight": 0}
NO_GROUPS = {"group_embeddings": False}
OUR_SETTINGS = {
    "label_count": 5,
    "relation_ends": True,
    "decoder_layers": 2,
    "balance_themes": True,
}
UP_DOWN = {"mean_feature": True, "project_regions": True}
VARIANTS = {
    "T+O": ("tcic", {**NO_GROUPS, "themes": 0, "predicate_count": 0}, NO_TEXT),
    "+R": ("tcic", {**NO_GROUPS, "themes": 0}, NO_TEXT),
    "+V": ("tcic", NO_GROUPS, NO_TEXT),
    "+GE": ("tcic", {}, NO_TEXT),
    "+CR": ("tcic", {}, {"alignment_weight": 0}),
    "+TA": ("tcic", {}, {}),
    "incident": ("tcic", {"graph_mask": "incident", **OUR_SETTINGS}, {}),
    "up-down": ("sfa", {"concepts": 0, "scenes": "none", **UP_DOWN}, {"first_head_weight": 0}),
    "+VC": ("sfa", {"scenes": "none"}, {}),
    "+Scene": ("sfa", {"concepts": 0, "scene_temperature": 2.0, "unit_scenes": False}, {}),
    "+[VC,Scene]": ("sfa", {"scenes": "attended", "attended_scenes": 2}, {}),
    "+VC+Scene": ("sfa", {"unit_scenes": False}, {}),
    "photos": ("sfa", {"mean_feature": True, "first_as_mean": True, "region_length": 0.5}, {}),
    "unit scenes": ("sfa", {"concepts": 0}, {}),
}
WITH_ADDITIONS = ("incident", "photos", "+Scene")


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_loss_and_gradient_follow_the_paper(variant):
    family, switches, losses = VARIANTS[variant]
    model = tiny_model(family, plain=variant not in WITH_ADDITIONS, **switches)
    batch = random_batch()
    objective = dataclasses.replace(OBJECTIVES[family], **losses)
    weights = {name: np.asarray(array, float) for name, array in weights_of(model).items()}
    captions = [
        (row, slot, rows_of(batch, row), caption[caption != PAD])
        for row, of_image in enumerate(batch.captions)
        for slot, caption in enumerate(of_image)
        if caption.any()
    ]

    def expected_loss(weights):
        reference = REFERENCES[family](weights, model.config)
        return sum(reference.loss(image, caption, objective) for *_, image, caption in captions)

    def loss_of(weights, batch):
        sums = objective(with_weights(model, weights), batch, None)
        return sums.loss, (sums, with_weights(model, weights)(batch))

    gradients, (sums, logits) = jax.device_get(
        jax.jit(jax.grad(loss_of, has_aux=True))(weights_of(model), batch)
    )

    reference = REFERENCES[family](weights, model.config)
    for row, slot, image, caption in captions:
        expected = reference.logits(image, caption)
        np.testing.assert_allclose(logits[row, slot, : len(caption)], expected, atol=5e-5)
    assert sums.loss == pytest.approx(expected_loss(weights), rel=1e-5)
    assert sums.divisor == sum(len(caption) for *_, caption in captions)

    # Along each array's own gradient, the rendering's slope must be that gradient's norm.
    switched_off = {"groups.word"} if losses == NO_TEXT else set()
    for name in weights.keys() - switched_off:
        norm = np.linalg.norm(gradients[name])
        assert norm > 1e-4, f"{name} gets no gradient"
        moved = {**weights, name: weights[name] + 1e-7 * gradients[name].astype(float) / norm}
        slope = (expected_loss(moved) - expected_loss(weights)) / 1e-7
        assert slope == pytest.approx(norm, rel=2e-3, abs=1e-5), name


def test_only_the_encoded_captions_are_reconstructed_and_aligned():
    model, batch = tiny_model("tcic"), random_batch()
    objective = dataclasses.replace(OBJECTIVES["tcic"], encoded_captions=1)
    plain = dataclasses.replace(objective, **NO_TEXT)
    reference = tcic_in_numpy.Reference(weights_of(model), model.config)
    expected = sum(
        reference.loss(rows_of(batch, row), caption[caption != PAD], plain if slot else objective)
        for row, of_image in enumerate(batch.captions)
        for slot, caption in enumerate(of_image)
        if caption.any()
    )
    sums = jax.jit(lambda: objective(model, batch, None))()
    assert sums.loss == pytest.approx(expected, rel=1e-5)
    assert sums.divisor == np.count_nonzero(batch.captions)


def softmaxes_of(monkeypatch, rendering, run):
    """Every attention distribution that a NumPy rendering computes, in order."""
    seen, log_softmax = [], tcic_in_numpy.log_softmax
    with monkeypatch.context() as patch:
        patch.setattr(rendering, "log_softmax", lambda x: seen.append(x) or log_softmax(x))
        run()
    return [np.exp(log_softmax(scores)) for scores in seen]


def test_tcic_shows_the_attention_that_it_uses(monkeypatch):
    model, batch = tiny_model("tcic", decoder_layers=2), random_batch()
    config, image = model.config, rows_of(batch, 2)
    reference, caption = tcic_in_numpy.Reference(weights_of(model), config), image.captions[0]
    caption = caption[caption != PAD]

    def of_layers(run):
        heads = softmaxes_of(monkeypatch, tcic_in_numpy, run)
        return [np.mean(heads[n : n + config.heads], 0) for n in range(0, len(heads), config.heads)]

    words, themes, to_words = jax.device_get(
        jax.jit(
            lambda: (
                model.word_attention(model.encode(batch), batch.captions)[2, 0, : len(caption)],
                model.theme_attention(batch)[2],
                model.theme_attention_to_words(batch.captions[:, 0])[2],
            )
        )()
    )
    real = np.r_[[True] * config.themes, image.region_mask, image.relation_mask]
    seen = of_layers(lambda: reference.logits(image, caption))
    np.testing.assert_allclose(words[:, real], seen[-1], atol=1e-5)
    expected = np.array(seen[: config.encoder_layers])[:, : config.themes]
    np.testing.assert_allclose(themes[..., real], expected, atol=1e-5)
    expected = np.array(of_layers(lambda: reference.encode_caption(caption)))[:, : config.themes]
    np.testing.assert_allclose(to_words[..., : expected.shape[-1]], expected, atol=1e-5)


def test_sfa_shows_the_attention_that_it_uses(monkeypatch):
    model, batch = tiny_model("sfa"), random_batch()
    reference, image = sfa_in_numpy.Reference(weights_of(model), model.config), rows_of(batch, 2)
    seen = softmaxes_of(
        monkeypatch, sfa_in_numpy, lambda: reference.logits(image, image.captions[0])
    )
    regions, concepts = jax.jit(lambda: model.word_attention(model.encode(batch), batch.captions))()
    real = np.flatnonzero(image.captions[0] != PAD)
    regions = np.asarray(regions)[2, 0][:, image.region_mask]
    np.testing.assert_allclose(regions[real], np.array(seen[::2])[real], atol=1e-5)
    np.testing.assert_allclose(concepts[2, 0, real], np.array(seen[1::2])[real], atol=1e-5)
