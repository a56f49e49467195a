import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import tcic_jax
from caption_core import Dropout, cross_entropy
from caption_core.modeling import matmul
from caption_core.modeling.model import weights_of, with_weights
from caption_core.modeling.word_vectors import WordPrior
from input_pipeline.text.vocabulary import PAD
from sfa_jax import SFA as SFAModel
from tcic_jax.graph_mask import graph_mask
from tcic_jax.layers import masked_softmax
from tcic_jax.objective import TCICObjective
from tests.support import SFA, TCIC, random_batch, relative_error, tiny_model

# One theme, three objects, and the relations (0, _, 1) and (1, _, 2).
MASKS = {
    "subject": ["111111", "111110", "111101", "111100", "111111", "111111"],
    "incident": ["111111", "111110", "111111", "111101", "111010", "101101"],
}


@pytest.mark.parametrize("kind", MASKS)
def test_exactly_the_blocked_keys_get_zero_attention(kind):
    expected = np.array([[digit == "1" for digit in row] for row in MASKS[kind]])
    mask = graph_mask(kind, 1, 3, jnp.array([[[0, 9, 1], [1, 9, 2]]]))
    weights = masked_softmax(np.random.default_rng(0).normal(size=(1, 2, 6, 6)), mask)
    assert np.array_equal(weights > 0, np.broadcast_to(expected, weights.shape))
    np.testing.assert_allclose(weights.sum(-1), 1, atol=1e-6)


def test_reconstruction_sees_the_words_only_through_the_themes():
    model, captions = tiny_model("tcic"), random_batch().captions[:, :1]

    @jax.jit
    def first_logits(captions):
        text = model.encode_captions(captions[:, 0])
        from_themes = model._encoding(text.nodes, jnp.ones(text.nodes.shape[:2], bool))
        return text.nodes, *(model.logits(m, captions)[:, 0, 0] for m in (text, from_themes))

    themes, logits, from_themes_alone = first_logits(captions)
    assert themes.shape[1] == model.config.themes
    np.testing.assert_allclose(logits, from_themes_alone, atol=1e-6)
    # The first position has read no word itself, so what it knows came through the themes.
    assert not np.allclose(logits[0], logits[1], atol=1e-3)


def test_many_nodes_taken_a_few_images_at_a_time_give_the_same_gradient(monkeypatch):
    model, batch = tiny_model("tcic"), random_batch(6)
    objective = TCICObjective(0.1, 0.5, 2.0)

    def loss_and_gradient():
        def loss(weights):
            return objective(with_weights(model, weights), batch, None).loss

        return jax.jit(jax.value_and_grad(loss))(weights_of(model))

    whole = loss_and_gradient()
    monkeypatch.setattr("tcic_jax.extended._MANY_NODES", 0)
    assert relative_error(loss_and_gradient(), whole) < 1e-5


@pytest.mark.parametrize(("photos", "columns"), [(None, 4), (3, 4 + 3), (7, 4 + 6)])
def test_a_narrowed_word_prior_gives_the_same_logits_and_gradients(photos, columns):
    random = np.random.default_rng(0)
    parts = WordPrior(5, 4, 6, nnx.Rngs(0)), nnx.Linear(4 + 6, 9, rngs=nnx.Rngs(0))
    parts = jax.tree.map(lambda x: jnp.asarray(random.normal(size=x.shape), float), parts)
    hidden = random.normal(size=(photos or 2, 2, 3, 4)).astype(np.float32)
    gist = photos and random.normal(size=(photos, 6)).astype(np.float32)

    def plain(prior, output, hidden):
        return output(prior(hidden, gist))

    def narrowed(prior, output, hidden):
        output, states = prior.narrowed(output, prior(hidden, gist), gist)
        assert states.shape[-1] == columns
        return output(states)

    def with_gradients(function):
        logits, backward = jax.vjp(function, *parts, hidden)
        return logits, backward(logits)

    assert relative_error(with_gradients(narrowed), with_gradients(plain)) < 1e-5


def test_each_turn_of_each_loop_drops_its_own_elements():
    dropout = Dropout(jax.random.key(0))

    def loop():
        return jax.lax.map(lambda i: dropout.for_turn(i)(jnp.ones(4000), 0.5), jnp.arange(3))

    masks = np.concatenate([loop(), loop()])
    np.testing.assert_allclose(np.corrcoef(masks), np.eye(6), atol=0.06)


@pytest.mark.parametrize("rows", [3, 200])
def test_products_and_their_derivatives_are_the_plain_ones(rows, monkeypatch):
    monkeypatch.setattr(matmul, "_UNCACHED_KERNEL", 0)
    random = np.random.default_rng(0)
    x, kernel = (random.normal(size=size).astype(np.float32) for size in [(2, rows, 4), (4, 5)])
    y, backward = jax.vjp(matmul.matmul, x, kernel)
    expected = (x @ kernel, (y @ kernel.T, np.einsum("bri,bro->io", x, y)))
    assert relative_error((y, backward(y)), expected) < 1e-5


@pytest.mark.parametrize("has_bfloat16", [False, True])
@pytest.mark.parametrize("precision", [None, "bfloat16"])
def test_operands_are_rounded_only_where_that_is_allowed_and_pays(
    precision, has_bfloat16, monkeypatch
):
    monkeypatch.setattr(matmul, "cpu_has_bfloat16", lambda: has_bfloat16)
    x, kernel = np.random.default_rng(0).normal(size=(2, 8, 8)).astype(np.float32)
    with jax.default_matmul_precision(precision):
        found = matmul.matmul(x, kernel)
    if precision and has_bfloat16:
        x, kernel = (each.astype(jnp.bfloat16).astype(np.float32) for each in (x, kernel))
    assert found.dtype == np.float32 and relative_error(found, x @ kernel) < 1e-5


@pytest.mark.parametrize("concentration", [0.002, 1.0])
@pytest.mark.parametrize(
    ("changes", "calibrate"), [({}, False), ({}, True), ({"unit_scenes": False}, True)]
)
def test_the_factored_query_starts_at_the_size_of_a_plain_one(concentration, changes, calibrate):
    sizes = {"scene_count": 365, "hidden_size": 64, "attention_size": 64}
    config = dataclasses.replace(SFA, **sizes, **changes)
    random = np.random.default_rng(0)
    scenes = random.dirichlet(np.full(365, concentration), 200).astype(np.float32)
    hidden = random.normal(size=(200, 4, 64))
    factored = SFAModel(config, rngs=nnx.Rngs(0))
    if calibrate:
        factored.calibrate(random_batch(200)._replace(scenes=scenes))
    plain = SFAModel(dataclasses.replace(config, scenes="none"), rngs=nnx.Rngs(0))
    ratio = factored.factored_query(hidden, scenes).std() / plain.query(hidden).std()
    assert ratio == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("real_share", [0.0, 0.3, 1.0])
def test_the_chunked_loss_equals_the_plain_one(real_share):
    random = np.random.default_rng(0)
    output = nnx.Linear(4, 9, rngs=nnx.Rngs(0))
    states = random.normal(size=(10, 5, 23, 4)).astype(np.float32)
    captions = random.integers(1, 9, (10, 5, 23)) * (random.random((10, 5, 23)) < real_share)

    def plain(output, states):
        labels = optax.smooth_labels(jax.nn.one_hot(captions, 9), 0.2)
        return 3 * (optax.softmax_cross_entropy(output(states), labels) * (captions != PAD)).sum()

    def chunked(output, states):
        return 3 * cross_entropy(output, states, captions, 0.2)

    found, expected = (
        jax.jit(jax.value_and_grad(f, (0, 1)))(output, states) for f in (chunked, plain)
    )
    assert found[0] == pytest.approx(float(expected[0]), rel=1e-5)
    if real_share:
        assert relative_error(found[1], expected[1]) < 1e-5
    else:
        assert not any(leaf.any() for leaf in jax.tree.leaves(found[1]))


def test_a_subclass_replaces_the_attention_that_it_is_given_for():
    class Gated(tcic_jax.AttentionBlock):
        def __init__(self, config, rngs):
            super().__init__(config, rngs)
            self.gate = nnx.Param(jnp.zeros(()))

        def attend(self, *arguments):
            return self.gate[...] * super().attend(*arguments)

    def outline(place):
        return nnx.eval_shape(lambda: tcic_jax.TCIC(TCIC, rngs=nnx.Rngs(0), **{place: Gated}))

    plain = weights_of(tiny_model("tcic"))
    for place, blocks in {
        "encoder_attention": ["encoder.0.attention", "encoder.1.attention"],
        "decoder_attention": ["decoder.0.self_attention"],
        "cross_attention": ["decoder.0.cross_attention"],
    }.items():
        assert weights_of(outline(place)).keys() - plain.keys() == {f"{b}.gate" for b in blocks}
    # With its cross-attention shut, the decoder cannot tell one image from another.
    blind = with_weights(outline("cross_attention"), {**plain, f"{blocks[0]}.gate": jnp.zeros(())})
    first_logits = jax.jit(lambda batch: blind(batch)[:, 0, 0])(random_batch())
    np.testing.assert_allclose(first_logits[0], first_logits[1], atol=1e-6)


def test_dropout_masks_have_the_rate_and_are_independent():
    ones = jnp.ones((400, 500))
    dropout = Dropout(jax.random.key(0))
    first, second = dropout(ones, 0.3), dropout(ones, 0.3)
    other_key = Dropout(jax.random.key(1))(ones, 0.3)
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.004)
    assert first.mean() == pytest.approx(1, abs=0.006)
    masks = [first, second, other_key, jnp.roll(first, 1, 0), jnp.roll(first, 1, 1)]
    correlations = np.corrcoef([np.ravel(mask) for mask in masks])
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.01)
