"""A stage's learning-rate schedule and optimiser."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from caption_core.modeling.model import Weights
from caption_core.training.step import TrainState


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
    settings: ConfigDict, schedule: optax.Schedule, steps: int
) -> optax.GradientTransformation:
    clip = settings.clip_norm
    return optax.chain(
        optax.clip_by_global_norm(clip) if clip else optax.identity(),
        optax.adamw(
            schedule, b2=settings.beta2, eps=settings.epsilon, weight_decay=settings.weight_decay
        ),
        _track_average(settings.average * steps) if settings.average else optax.identity(),
    )


class _Average(NamedTuple):
    count: Any
    average: Weights


def _track_average(horizon: float) -> optax.GradientTransformation:
    """Keeps a moving average of the weights over about `horizon` steps; changes no update."""

    def start(weights: Weights) -> _Average:
        return _Average(jnp.int32(0), jax.tree.map(jnp.copy, weights))

    def advance(updates: Weights, state: _Average, weights: Weights) -> tuple[Weights, _Average]:
        # Early on the window is shorter, so that the first weights are soon forgotten.
        share = jnp.clip(1 / horizon, 9 / (state.count + 9), 1)
        latest = optax.apply_updates(weights, updates)
        average = optax.incremental_update(latest, state.average, share)
        return updates, _Average(state.count + 1, average)

    return optax.GradientTransformation(start, advance)


def weights_to_validate(state: TrainState) -> Weights:
    """The moving average, where the optimiser keeps one."""
    last = state.optimizer_state[-1]
    return last.average if isinstance(last, _Average) else state.weights
