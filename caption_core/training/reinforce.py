"""REINFORCE with a baseline: TCIC's Eq. 16 and SFA's Eq. 27.

    loss = -mean over images and samples of (reward - baseline) · log p(sample)

Sampling and the gradient use one distribution: the same banned tokens, and no dropout.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from caption_core.decoding import sampling
from caption_core.decoding.stepper import stepper_of
from caption_core.modeling.losses import Sums, weighted_log_probability
from caption_core.modeling.model import CaptionModel, Carry, Memory, Weights, with_weights
from caption_core.training.step import Metrics, TrainState, update
from input_pipeline import Batch
from input_pipeline.text.vocabulary import END

BASELINES = ("leave_one_out", "greedy")


def leave_one_out(rewards: Float[Array, "B C"]) -> Float[Array, "B C"]:
    """Each sample's baseline is the mean reward of its image's other samples."""
    if rewards.shape[1] < 2:
        raise ValueError("the leave-one-out baseline needs two or more samples an image")
    return (rewards.sum(axis=1, keepdims=True) - rewards) / (rewards.shape[1] - 1)


def policy_gradient_sums(
    model: CaptionModel,
    memory: Memory,
    image_mask: Array,
    samples: Int[Array, "B C T"],
    rewards: Float[Array, "B C"],
    baselines: Float[Array, "B #C"],
) -> Sums:
    def per_image(values: Array) -> Array:
        return jnp.where(image_mask[:, None], values, 0) / samples.shape[1]

    advantages = jax.lax.stop_gradient(per_image(rewards - baselines))
    states = model.states(memory, samples)
    return Sums(
        loss=-weighted_log_probability(model.output, states, samples, advantages),
        divisor=image_mask.sum(dtype=jnp.float32),
        terms={
            "reward": per_image(rewards).sum(),
            "words": per_image((samples > END).sum(axis=-1)).sum(),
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
    accumulation: int = 1,
    axis_name: str | None = None,
) -> Callable[..., tuple[TrainState, Metrics]]:
    """Returns the pure function `step(state, batch, *extras) -> (state, metrics)`.

    It samples, rewards, and updates with no trip to the host, and encodes each image once.
    `reward_fn(captions, batch, *extras)` is traced; for `cider_reward`, the one extra is an
    `NgramTable`. `baseline` is "leave_one_out" or "greedy". See `make_xe_step` for the rest.
    """
    if baseline not in BASELINES:
        raise ValueError(f"baseline is {baseline!r}, not one of {BASELINES}")

    def step(state: TrainState, batch: Batch, *extras: Any) -> tuple[TrainState, Metrics]:
        def write_captions(memory: Memory, part: Batch) -> tuple[Array, Any]:
            """The samples, and after them the greedy caption where that is the baseline."""
            frozen = with_weights(model, state.weights)
            stepper = stepper_of(frozen, jax.lax.stop_gradient(memory), part.image_mask, max_words)
            sampler = sampling.sampler(state.step_key, part.rows, samples, max_words)

            def record(carry: Carry) -> Any:
                return jax.tree.map(lambda x: x[:, :samples], frozen.record(carry))

            if baseline == "leave_one_out":
                return sampling.roll_out_recording(stepper, samples, sampler, record)

            def choose(logits: Array, position: Array) -> Array:
                best = sampling.argmax(logits[:, samples:], position)
                return jnp.concatenate([sampler(logits[:, :samples], position), best], axis=1)

            return sampling.roll_out_recording(stepper, samples + 1, choose, record)

        def sums_of(weights: Weights, part: Batch) -> Sums:
            policy = with_weights(model, weights)
            memory = policy.encode(part)
            captions, records = write_captions(memory, part)
            memory = policy.with_records(memory, records)
            rewards, of_greedy = jnp.split(reward_fn(captions, part, *extras), [samples], axis=1)
            baselines = of_greedy if baseline == "greedy" else leave_one_out(rewards)
            return policy_gradient_sums(
                policy, memory, part.image_mask, captions[:, :samples], rewards, baselines
            )

        return update(state, batch, sums_of, optimizer, accumulation, axis_name)

    return step


def make_policy_gradient_step(
    model: CaptionModel,
    optimizer: optax.GradientTransformation,
    *,
    accumulation: int = 1,
    axis_name: str | None = None,
) -> Callable[..., tuple[TrainState, Metrics]]:
    """The half of the RL step that follows `sample`, for rewards computed in Python.

    Returns `step(state, batch, samples, rewards, baselines=None) -> (state, metrics)`, with
    samples [B, C, T], rewards [B, C] and baselines [B, 1] or [B, C]; None is leave-one-out.
    """

    def sums_of(weights: Weights, data: tuple[Batch, Array, Array, Array]) -> Sums:
        batch, samples, rewards, baselines = data
        policy = with_weights(model, weights)
        return policy_gradient_sums(
            policy, policy.encode(batch), batch.image_mask, samples, rewards, baselines
        )

    def step(
        state: TrainState,
        batch: Batch,
        samples: Array,
        rewards: Array,
        baselines: Array | None = None,
    ) -> tuple[TrainState, Metrics]:
        data = (batch, samples, rewards, leave_one_out(rewards) if baselines is None else baselines)
        return update(state, data, sums_of, optimizer, accumulation, axis_name)

    return step
