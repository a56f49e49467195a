"""What goes around the papers' models, tested against the plain ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import example, given
from hypothesis import strategies as st

import tcic_jax
from caption_core import Dropout, beam_search
from caption_core.modeling import matmul
from caption_core.modeling.model import shift_right, weights_of, with_weights
from input_pipeline.text.vocabulary import PAD
from sfa_jax import fast_unroll
from tcic_jax.extended import ExtendedTCIC
from tests.support import OBJECTIVES, random_batch, relative_error, tiny_model

SMALL_DATA = {"standardise_features": True, "word_prior": 4}
ADDITIONS = {
    "tcic": {**SMALL_DATA, "balance_themes": True},
    "sfa": {**SMALL_DATA, "mean_feature": True, "first_as_mean": True, "region_length": 1.0},
}


@pytest.fixture
def as_if_wide(monkeypatch):
    monkeypatch.setattr(matmul, "_UNCACHED_KERNEL", 1)
    monkeypatch.setattr(fast_unroll, "_KERNEL_WORTH_A_BRANCH", 1)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("family", ADDITIONS)
def test_forward_derivatives_of_logits_and_loss_are_the_finite_differences(family, plain):
    model = tiny_model(family, plain=plain, dropout=0.2, **({} if plain else ADDITIONS[family]))
    batch, key, random = random_batch(), jax.random.key(0), np.random.default_rng(0)
    weights = weights_of(model)
    if not plain:
        weights["standardise.deviation"] = jnp.ones(6)
    fixed = ("standardise.", "prior.centre", "prior.axes")  # statistics, which get no gradient
    direction = {
        name: random.normal(size=x.shape).astype(np.float32) * (not name.startswith(fixed))
        for name, x in weights.items()
    }

    def results(weights):
        moved = with_weights(model, weights)
        return moved(batch, Dropout(key)), OBJECTIVES[family](moved, batch, key).loss

    @jax.jit
    def at(distance):
        moved = jax.tree.map(lambda w, d: w + distance * d, weights, direction)
        return jax.jvp(results, (moved,), (direction,))

    (behind, slopes_behind), (ahead, slopes) = map(at, (-2e-4, 2e-4))
    for first, last, *ends in zip(behind, ahead, slopes_behind, slopes, strict=True):
        # Where a ReLU turns between the two points, the slope jumps, and the mean lies between.
        error = np.abs((last - first) / 4e-4 - (ends[0] + ends[1]) / 2)
        allowed = np.abs(ends[1] - ends[0]) / 2 + 0.005 * np.abs(ends[0]).max()
        assert (error <= allowed).all() and np.median(allowed) < 0.1 * np.abs(ends[0]).mean()


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize("family", ["tcic", "sfa"])
def test_the_faster_model_gives_the_plain_ones_gradient_and_captions(
    family, device, as_if_wide, monkeypatch
):
    changes = {"dropout": 0.2} | ({"mean_feature": True} if family == "sfa" else {})
    batch = random_batch(6)

    def results(model):
        def loss(weights):
            return OBJECTIVES[family](with_weights(model, weights), batch, jax.random.key(0)).loss

        def run(weights):
            found = beam_search(with_weights(model, weights), batch, max_words=5, beam_size=2)
            return *jax.value_and_grad(loss)(weights), found.log_probabilities

        return jax.jit(run)(weights_of(model))

    expected = results(tiny_model(family, plain=True, **changes))
    monkeypatch.setattr(jax, "default_backend", lambda: device)
    for found, plain in zip(results(tiny_model(family, **changes).faster()), expected, strict=True):
        assert relative_error(found, plain) < 1e-5


def test_sfas_recorded_gates_give_the_plain_loops_states_and_gradient(as_if_wide):
    plain, batch = tiny_model("sfa", plain=True, mean_feature=True), random_batch(6)
    fast, is_token = tiny_model("sfa", mean_feature=True).faster(), batch.captions[..., None] != PAD

    def states(model, records=None):
        memory = model.with_records(model.encode(batch), records)
        return model.states(memory, batch.captions) * is_token

    @jax.jit
    def with_gradient(model, *records):
        found, backward = jax.vjp(lambda model: states(model, *records), model)
        return found, weights_of(backward(found)[0])

    def read_word(layers, previous):
        _, layers = fast.step(fast.encode(batch), layers, previous, None)
        return layers, fast.record(layers)

    start = fast.start(fast.encode(batch), 2, None)
    _, records = jax.lax.scan(read_word, start, jnp.moveaxis(shift_right(batch.captions), 2, 0))
    assert relative_error(with_gradient(fast, records), with_gradient(plain)) < 1e-5
    assert not with_gradient(fast, jax.tree.map(jnp.zeros_like, records))[0].any()  # they are read


_on_real_rows = jax.jit(lambda x, w, real: fast_unroll._map_rows(lambda rows: rows @ w, x, real))


@given(real=st.lists(st.booleans(), min_size=21, max_size=21))
@example(real=[False] * 21)
@example(real=[True] * 21)
def test_skipping_rows_leaves_the_real_ones_as_they_are(real):
    random, real = np.random.default_rng(0), np.reshape(real, (3, 7))
    x, kernel = random.normal(size=(3, 7, 4)), random.normal(size=(4, 5))
    mapped = _on_real_rows(x, kernel, real)
    np.testing.assert_allclose(mapped[real], (x @ kernel)[real], atol=1e-5)
    assert np.count_nonzero(mapped.any(axis=-1)) <= real.sum() + 3


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_themes_are_balanced_in_an_attention_of_ones_own(device, monkeypatch):
    class Even(tcic_jax.AttentionBlock):
        def scores(self, queries, keys):
            return super().scores(queries, 0 * keys[:1, :1])  # which it broadcasts

    config, batch = tiny_model("tcic", balance_themes=True).config, random_batch()
    monkeypatch.setattr(jax, "default_backend", lambda: device)
    model = ExtendedTCIC(config, rngs=nnx.Rngs(0), cross_attention=Even).faster()
    weights = nnx.jit(lambda m: m.word_attention(m.encode(batch), batch.captions))(model)
    themes, first_object = weights[..., : config.themes].sum(axis=-1), weights[..., config.themes]
    np.testing.assert_allclose(themes, first_object, rtol=1e-5)


def test_an_accelerator_balances_the_themes_as_a_cpu_does(monkeypatch):
    model, batch = tiny_model("tcic", balance_themes=True), random_batch()
    logits = nnx.jit(lambda m: m.logits(m.encode(batch), batch.captions))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert relative_error(logits(model.faster().faster()), logits(model)) < 1e-5
