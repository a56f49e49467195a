"""The pure steps, compared on their raw gradients."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from caption_core import (
    NgramTable,
    TrainState,
    cider_reward,
    greedy,
    make_policy_gradient_step,
    make_rl_step,
    make_xe_step,
    sample,
    with_weights,
)
from caption_core.modeling import matmul
from input_pipeline.text.vocabulary import END, START
from sfa_jax import fast_unroll
from tests.support import (
    KEEP_GRADIENT,
    MAX_WORDS,
    OBJECTIVES,
    random_batch,
    relative_error,
    rows_of,
    tiny_model,
)

both_families = pytest.mark.parametrize("family", ["tcic", "sfa"])
both_baselines = pytest.mark.parametrize("baseline", ["leave_one_out", "greedy"])


def start(model, optimizer=KEEP_GRADIENT):
    return TrainState.create(model, optimizer, jax.random.key(0))


def gradient_of(step, model, *arguments):
    return jax.jit(step)(start(model), *arguments)[0].optimizer_state


def table_of(batch):
    return NgramTable.build([[r[r > 0] for r in refs if r.any()] for refs in batch.references])


@both_families
def test_the_estimators_expectation_is_the_gradient_of_the_expected_reward(family):
    # Two words and a limit of two make six captions.
    captions = np.array(list(itertools.product([4, 5], [END, 4, 5])), np.int32)
    rewards = np.array([0.3, 1.9, 0.0, 1.1, 0.4, 2.5], np.float32)
    model, image = tiny_model(family, vocabulary_size=6), rows_of(random_batch(vocabulary=6), [1])

    def expected_reward(weights):
        """Through `step` alone, which shares no gradient code with teacher forcing."""
        policy = with_weights(model, weights)
        memory = policy.encode(image)
        first, carry = policy.step(memory, policy.start(memory, 2, 2), jnp.full((1, 2), START), 0)
        second, _ = policy.step(memory, carry, jnp.array([[4, 5]]), 1)
        second = jax.nn.softmax(second[0][:, jnp.array([END, 4, 5])])
        p = (jax.nn.softmax(first[0, 0, 4:])[:, None] * second).ravel()
        return p @ rewards, p

    exact, p = jax.jit(jax.grad(expected_reward, has_aux=True))(start(model).weights)
    descent = jax.tree.map(jnp.negative, exact)
    step = make_policy_gradient_step(model, KEEP_GRADIENT)

    # One row for each outcome. The estimator is linear in the rewards, so scaling a row's by its
    # probability makes the mean over rows the expectation.
    pairs = np.array(list(itertools.product(range(6), repeat=2)))
    scale = len(pairs) * p[pairs].prod(axis=1, keepdims=True)
    batch = rows_of(image, [0] * len(pairs))
    leave_one_out = gradient_of(step, model, batch, captions[pairs], scale * rewards[pairs])
    assert relative_error(leave_one_out, descent) < 1e-4

    best = jax.jit(lambda: greedy(model, image, max_words=2))()
    baseline = rewards[(captions == np.asarray(best)).all(axis=1)]
    found = gradient_of(
        step, model, batch, captions[pairs], scale * rewards[pairs], scale * baseline
    )
    assert relative_error(found, descent) < 1e-4


@both_families
@both_baselines
def test_the_whole_rl_step_is_its_two_halves_in_any_number_of_parts(family, baseline):
    model, batch = tiny_model(family, dropout=0.5), random_batch(6)
    table, limit = table_of(batch), {"max_words": MAX_WORDS}

    def halves(state, batch):
        samples = sample(model, batch, state.step_key, samples=3, **limit)
        baselines = None
        if baseline == "greedy":
            baselines = cider_reward(greedy(model, batch, **limit)[:, None], batch, table)
        step = make_policy_gradient_step(model, KEEP_GRADIENT)
        return step(state, batch, samples, cider_reward(samples, batch, table), baselines)

    whole = make_rl_step(
        model,
        KEEP_GRADIENT,
        reward_fn=cider_reward,
        samples=3,
        baseline=baseline,
        accumulation=3,
        **limit,
    )
    batch.image_mask[5] = False
    expected = gradient_of(halves, model, rows_of(batch, slice(5)))
    assert relative_error(gradient_of(whole, model, batch, table), expected) < 1e-5
    assert "callback" not in jax.jit(whole).lower(start(model), batch, table).as_text()


@both_families
def test_accumulation_gives_the_gradient_of_the_mean_token_loss(family):
    model, batch, objective = tiny_model(family), random_batch(6), OBJECTIVES[family]

    def mean_loss(weights):
        sums = objective(with_weights(model, weights), batch, None)
        return sums.loss / np.count_nonzero(batch.captions)

    step = make_xe_step(model, objective, KEEP_GRADIENT, accumulation=3)
    expected = jax.jit(jax.grad(mean_loss))(start(model).weights)
    assert relative_error(gradient_of(step, model, batch), expected) < 1e-5


@pytest.mark.parametrize("stage", ["xe", "rl"])
def test_the_products_of_wide_models_give_the_same_gradient(stage, monkeypatch):
    model, batch = tiny_model("sfa"), random_batch(6)
    rl = {"reward_fn": cider_reward, "samples": 3, "max_words": MAX_WORDS}

    def gradient():
        if stage == "xe":
            return gradient_of(make_xe_step(model, OBJECTIVES["sfa"], KEEP_GRADIENT), model, batch)
        return gradient_of(make_rl_step(model, KEEP_GRADIENT, **rl), model, batch, table_of(batch))

    expected = gradient()
    monkeypatch.setattr(matmul, "_UNCACHED_KERNEL", 1)
    monkeypatch.setattr(fast_unroll, "_KERNEL_WORTH_A_BRANCH", 1)
    assert relative_error(gradient(), expected) < 1e-5


@pytest.mark.parametrize("code_for", ["cpu", "gpu"])
def test_an_update_that_is_not_finite_changes_nothing_but_the_step(code_for, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: code_for)
    model, batch, optimizer = tiny_model("sfa"), random_batch(), optax.adam(0.1)
    step = jax.jit(make_xe_step(model, OBJECTIVES["sfa"], optimizer))
    before, metrics = step(start(model, optimizer), batch)
    assert not metrics["skipped"]
    assert relative_error(before.weights, start(model).weights) > 0.01
    batch = random_batch()
    batch.features[0, 0, 0] = np.inf
    after, metrics = step(before, batch)
    assert metrics["skipped"]
    assert after.step == 2
    assert relative_error(after[:2], before[:2]) == 0
