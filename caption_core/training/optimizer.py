"""A stage's learning-rate schedule and optimiser."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from caption_core.modeling.model import Weights
from caption_core.modeling.standardising import DEVIATION, MEAN
from caption_core.training.loss_scale import loss_scaling
from caption_core.training.step import TrainState, global_norm


def make_schedule(settings: ConfigDict, steps: int, steps_per_epoch: int) -> optax.Schedule:
    """A linear warm-up, and then the decay that `settings.schedule` names."""
    warmup = round(settings.warmup * steps)

    def rate(step: Any) -> jax.Array:
        decay = {
            "constant": 1.0,
            "linear": (steps - step) / max(1, steps - warmup),
            "step": settings.decay_rate ** (step // (settings.decay_epochs * steps_per_epoch)),
        }[settings.schedule]
        return settings.learning_rate * jnp.where(step < warmup, (step + 1) / max(1, warmup), decay)

    return rate


def make_optimizer(
    settings: ConfigDict, schedule: optax.Schedule, steps: int, dtype: str = "float32"
) -> optax.GradientTransformation:
    clip = settings.clip_norm
    return optax.chain(
        loss_scaling() if dtype == "float16" else optax.identity(),
        optax.stateless(functools.partial(_clipped, clip)) if clip else optax.identity(),
        optax.adamw(
            schedule,
            b2=settings.beta2,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            mask=functools.partial(_decayed, settings.weight_decay_on),
        ),
        _track_average(settings.average * steps) if settings.average else optax.identity(),
    )


def _clipped(most: float, gradients: Any, weights: Any) -> Weights:
    """By the step's own `global_norm`, so that an accelerator computes that once."""
    return optax.tree.scale(jnp.minimum(1, most / global_norm(gradients)), gradients)


def _decayed(kind: str, weights: Weights) -> dict[str, bool]:
    """Kernels are the matrices of linear layers: no bias, norm or embedding."""
    if kind == "kernels":
        return {name: name.rpartition(".")[2] == "kernel" for name in weights}
    return {name: name not in (MEAN, DEVIATION) for name in weights}


class _Average(NamedTuple):
    count: Any
    average: Weights
    ramp: Any  # the steps that the window takes to grow by one, up to its full length


def _track_average(horizon: float) -> optax.GradientTransformation:
    """Keeps a moving average of the weights over about `horizon` steps; changes no update."""

    def start(weights: Weights) -> _Average:
        return _Average(jnp.int32(0), jax.tree.map(jnp.copy, weights), jnp.int32(1))

    def advance(updates: Weights, state: _Average, weights: Weights) -> tuple[Weights, _Average]:
        # Until the window is full, this is the plain mean of the steps so far.
        share = jnp.clip(1 / horizon, state.ramp / (state.count + state.ramp), 1)
        latest = optax.apply_updates(weights, updates)
        average = optax.incremental_update(latest, state.average, share)
        return updates, _Average(state.count + 1, average, state.ramp)

    return optax.GradientTransformation(start, advance)


def weights_to_validate(state: TrainState) -> Weights:
    """The moving average, where the optimiser keeps one."""
    last = state.optimizer_state[-1]
    return last.average if isinstance(last, _Average) else state.weights
