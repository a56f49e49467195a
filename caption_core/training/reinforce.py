"""REINFORCE with a baseline: TCIC's Eq. 16 and SFA's Eq. 27.

    loss = -mean over images and candidates of advantage · log p(candidate)

Candidates and the gradient come from one distribution: the same temperature, the same banned
tokens, and no dropout.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from caption_core.config.settings import RL_CHOICES
from caption_core.decoding import beam, sampling
from caption_core.decoding.stepper import stepper_of, tempered
from caption_core.modeling.losses import Sums, weighted_log_probability
from caption_core.modeling.model import CaptionModel, Carry, Memory, Weights, with_weights
from caption_core.training.step import Metrics, TrainState, update
from input_pipeline import Batch
from input_pipeline.text.vocabulary import END, PAD

# Keeps an image whose candidates all score alike from magnifying their tiny differences.
_DEVIATION_FLOOR = 0.05


class _Candidates(NamedTuple):
    captions: Int[Array, "B C T"]  # and after them the greedy caption, where that is the baseline
    memory: Memory  # with whatever the model recorded as it wrote them


def leave_one_out(rewards: Float[Array, "B C"], real: Bool[Array, "B C"]) -> Float[Array, "B C"]:
    """Each candidate's baseline is the mean reward of its image's other candidates."""
    if rewards.shape[1] < 2:
        raise ValueError("the leave-one-out baseline needs two or more samples an image")
    others = real.sum(axis=1, keepdims=True) - 1
    return (rewards.sum(axis=1, keepdims=True, where=real) - rewards) / jnp.maximum(others, 1)


def standardise(advantages: Float[Array, "B C"], real: Bool[Array, "B C"]) -> Float[Array, "B C"]:
    """A / (deviation of the image's A + 0.05), so that easy and hard images teach equally."""
    if advantages.shape[1] < 2:
        raise ValueError("standardised advantages need two or more samples an image")
    return advantages / (advantages.std(axis=1, keepdims=True, where=real) + _DEVIATION_FLOOR)


def policy_gradient_sums(
    model: CaptionModel,
    memory: Memory,
    image_mask: Bool[Array, " B"],
    candidates: Int[Array, "B C T"],
    rewards: Float[Array, "B C"],
    baselines: Float[Array, "B #C"] | None,
    *,
    temperature: float,
    advantage: str,
) -> Sums:
    """`baselines` of None are leave-one-out. A candidate that is all padding does not count."""
    real = image_mask[:, None] & (candidates[..., 0] != PAD)

    def mean_share(values: Array) -> Array:
        return jnp.where(real, values / jnp.maximum(real.sum(axis=1, keepdims=True), 1), 0)

    advantages = rewards - (leave_one_out(rewards, real) if baselines is None else baselines)
    if advantage == "standardised":
        advantages = standardise(advantages, real)
    weights = jax.lax.stop_gradient(mean_share(advantages))
    output, states = model.readout(memory, model.states(memory, candidates))
    return Sums(
        loss=-weighted_log_probability(output, states, candidates, weights, temperature),
        divisor=image_mask.sum(dtype=jnp.float32),
        terms={
            "reward": mean_share(rewards).sum(),
            "words": mean_share((candidates > END).sum(axis=-1)).sum(),
        },
    )


def make_rl_step(
    model: CaptionModel,
    optimizer: optax.GradientTransformation,
    *,
    reward_fn: Callable[..., Float[Array, "B C"]],
    max_words: int,
    samples: int = 5,
    baseline: str = "leave_one_out",
    temperature: float = 1.0,
    advantage: str = "plain",
    candidates: str = "samples",
    accumulation: int = 1,
    axis_name: str | None = None,
) -> Callable[..., tuple[TrainState, Metrics]]:
    """Returns the pure function `step(state, batch, *extras) -> (state, metrics)`.

    It encodes each image once, writes candidate captions, rewards them and updates the weights,
    all in one program. `make_xe_step` describes the arguments that both steps share.

    Args:
      reward_fn: Traced, as `reward_fn(captions, batch, *extras)`. For `cider_reward`, the one
        extra is an `NgramTable`.
      max_words: Where a candidate that has not ended is cut.
      samples: How many candidates each image gets.
      baseline: What a reward is compared with: "leave_one_out", the mean of the image's other
        candidates, or "greedy", the reward of its greedy caption.
      temperature: Divides the logits, both to write the candidates and in the gradient.
      advantage: "plain" is reward - baseline. "standardised" divides that by its deviation among
        the image's candidates, plus 0.05.
      candidates: "samples" draws them. "beam" takes the likeliest, from a beam of `samples`.
    """
    _check_choices(baseline=baseline, advantage=advantage, candidates=candidates)
    _check_temperature(temperature)
    model = model.faster()

    def write_candidates(
        writer: CaptionModel, memory: Memory, part: Batch, key: Array
    ) -> _Candidates:
        stepper = stepper_of(writer, jax.lax.stop_gradient(memory), part.image_mask, max_words)
        if candidates == "beam":
            found = beam.search(tempered(stepper, temperature), samples, 0.0, count=samples)
            captions = [jnp.where(found.scores[..., None] > -jnp.inf, found.tokens, PAD)]
            if baseline == "greedy":
                captions.append(sampling.roll_out(stepper, 1, sampling.argmax))
            return _Candidates(jnp.concatenate(captions, axis=1), memory)

        draw = sampling.sampler(key, part.rows, samples, max_words, temperature)

        def draw_and_argmax(logits: Array, position: Array) -> Array:
            best = sampling.argmax(logits[:, samples:], position)
            return jnp.concatenate([draw(logits[:, :samples], position), best], axis=1)

        def record(carry: Carry) -> Any:
            return jax.tree.map(lambda x: x[:, :samples], writer.record(carry))

        count, choose = (samples + 1, draw_and_argmax) if baseline == "greedy" else (samples, draw)
        tokens, records = sampling.roll_out_recording(stepper, count, choose, record)
        return _Candidates(tokens, writer.with_records(memory, records))

    def step(state: TrainState, batch: Batch, *extras: Any) -> tuple[TrainState, Metrics]:
        def sums_of(weights: Weights, part: Batch) -> Sums:
            policy, writer = (
                with_weights(model, state.frozen | w) for w in (weights, state.weights)
            )
            captions, memory = write_candidates(writer, policy.encode(part), part, state.step_key)
            rewards, of_greedy = jnp.split(reward_fn(captions, part, *extras), [samples], axis=1)
            return policy_gradient_sums(
                policy,
                memory,
                part.image_mask,
                captions[:, :samples],
                rewards,
                of_greedy if baseline == "greedy" else None,
                temperature=temperature,
                advantage=advantage,
            )

        return update(state, batch, sums_of, optimizer, accumulation, axis_name)

    return step


def make_policy_gradient_step(
    model: CaptionModel,
    optimizer: optax.GradientTransformation,
    *,
    temperature: float = 1.0,
    advantage: str = "plain",
    accumulation: int = 1,
    axis_name: str | None = None,
) -> Callable[..., tuple[TrainState, Metrics]]:
    """The half of the RL step that follows `sample`, for rewards computed in Python.

    Returns `step(state, batch, samples, rewards, baselines=None) -> (state, metrics)`, with
    samples [B, C, T], rewards [B, C] and baselines [B, 1] or [B, C]; None is leave-one-out.
    `temperature` must be the one that drew the samples. See `make_rl_step` for the rest.
    """
    _check_choices(advantage=advantage)
    _check_temperature(temperature)
    model = model.faster()

    def sums_of(frozen: Weights, weights: Weights, data: tuple[Any, ...]) -> Sums:
        batch, samples, rewards, baselines = data
        policy = with_weights(model, frozen | weights)
        return policy_gradient_sums(
            policy,
            policy.encode(batch),
            batch.image_mask,
            samples,
            rewards,
            baselines,
            temperature=temperature,
            advantage=advantage,
        )

    def step(
        state: TrainState,
        batch: Batch,
        samples: Array,
        rewards: Array,
        baselines: Array | None = None,
    ) -> tuple[TrainState, Metrics]:
        data = (batch, samples, rewards, baselines)
        sums = functools.partial(sums_of, state.frozen)
        return update(state, data, sums, optimizer, accumulation, axis_name)

    return step


def _check_choices(**chosen: str) -> None:
    for name, choice in chosen.items():
        if choice not in RL_CHOICES[name]:
            raise ValueError(f"{name} is {choice!r}, not one of {RL_CHOICES[name]}")


def _check_temperature(temperature: float) -> None:
    if not temperature > 0:
        raise ValueError(f"temperature is {temperature}, and must be more than 0")
