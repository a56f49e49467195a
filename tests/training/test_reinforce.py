"""The RL step's settings, against a rendering that lists every caption of a two-word language."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from caption_core import TrainState, make_rl_step, sample, with_weights
from input_pipeline.text.vocabulary import END, START
from tests.support import KEEP_GRADIENT, random_batch, relative_error, tiny_model

CAPTIONS = np.array(list(itertools.product([4, 5], [END, 4, 5])), np.int32)
REWARDS = np.array([0.3, 1.9, 0.0, 1.1, 0.4, 2.5], np.float32)
IMAGES = 3


def reward(captions, batch):
    return (captions[..., None, :] == CAPTIONS).all(axis=-1) @ REWARDS


@functools.cache
def world(family):
    model, batch = tiny_model(family, vocabulary_size=6), random_batch(IMAGES, vocabulary=6)

    def log_probabilities(weights, temperature):
        """[images, captions], through `step` alone: no code of the loss or the decoders."""
        policy = with_weights(model, weights)
        memory = policy.encode(batch)
        starts, words = jnp.full((IMAGES, 2), START), jnp.tile(jnp.array([4, 5]), (IMAGES, 1))
        first, carry = policy.step(memory, policy.start(memory, 2, 2), starts, 0)
        second, _ = policy.step(memory, carry, words, 1)
        first = jax.nn.log_softmax(first[:, 0, 4:] / temperature)
        second = jax.nn.log_softmax(second[..., jnp.array([END, 4, 5])] / temperature)
        return (first[..., None] + second).reshape(IMAGES, -1)

    @jax.jit
    def gradient(weights, temperature, coefficients):
        return jax.grad(lambda w: (coefficients * log_probabilities(w, temperature)).sum())(weights)

    return model, batch, jax.jit(log_probabilities), gradient


@pytest.mark.parametrize(
    ("family", "candidates", "baseline", "advantage", "count"),
    [
        ("tcic", "samples", "leave_one_out", "standardised", 5),
        ("sfa", "samples", "greedy", "plain", 5),
        ("sfa", "beam", "leave_one_out", "standardised", 8),  # more than there are captions
        ("tcic", "beam", "greedy", "plain", 4),
    ],
)
def test_the_gradient_is_the_formulas(family, candidates, baseline, advantage, count):
    (model, batch, log_probabilities, gradient), temperature = world(family), 0.7
    state = TrainState.create(model, KEEP_GRADIENT, jax.random.key(0))
    table = np.asarray(log_probabilities(state.weights, temperature))
    if candidates == "beam":
        chosen = np.argsort(-table)[:, :count]
    else:
        options = {"max_words": 2, "samples": count, "temperature": temperature}
        drawn = jax.jit(lambda key: sample(model, batch, key, **options))(state.step_key)
        chosen = (np.asarray(drawn)[..., None, :] == CAPTIONS).all(axis=-1).argmax(axis=-1)

    coefficients = np.zeros_like(table)
    for image, picks in enumerate(chosen):
        rewards = REWARDS[picks]
        if baseline == "greedy":
            by_first_word = np.exp(table[image]).reshape(2, 3)
            first = by_first_word.sum(axis=1).argmax()
            advantages = rewards - REWARDS[3 * first + by_first_word[first].argmax()]
        else:
            advantages = rewards - [np.delete(rewards, n).mean() for n in range(len(picks))]
        if advantage == "standardised":
            advantages /= advantages.std() + 0.05
        np.add.at(coefficients[image], picks, -advantages / len(picks) / IMAGES)

    step = make_rl_step(
        model,
        KEEP_GRADIENT,
        reward_fn=reward,
        max_words=2,
        samples=count,
        baseline=baseline,
        temperature=temperature,
        advantage=advantage,
        candidates=candidates,
    )
    found = jax.jit(step)(state, batch)[0].optimizer_state
    assert relative_error(found, gradient(state.weights, temperature, coefficients)) < 1e-4


def test_rl_raises_the_expected_reward_and_only_through_the_reward():
    (model, batch, log_probabilities, _), optimizer = world("sfa"), optax.adam(0.03)
    step = make_rl_step(
        model,
        optimizer,
        reward_fn=lambda captions, batch, scale: scale * reward(captions, batch),
        max_words=2,
        temperature=0.5,
        advantage="standardised",
    )
    step, start = jax.jit(step), TrainState.create(model, optimizer, jax.random.key(0))

    def expected_reward_after(steps, scale):
        state = start
        for _ in range(steps):
            state, _ = step(state, batch, scale)
        return (np.exp(log_probabilities(state.weights, 1.0)) @ REWARDS).mean()

    before = expected_reward_after(0, 1.0)
    assert expected_reward_after(60, 1.0) > before + 0.5
    assert expected_reward_after(60, 0.0) == before
