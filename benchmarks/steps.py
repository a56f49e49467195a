"""A recipe's compiled steps, as the trainer builds them, but with no dataset."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from caption_core import (
    CaptionModel,
    Family,
    NgramTable,
    TrainState,
    beam_search,
    cider_reward,
    make_rl_step,
    make_xe_step,
)
from caption_core.modeling.model import Weights, frozen_of, weights_of, with_weights
from caption_core.runtime.devices import AXIS, Devices
from caption_core.training.optimizer import make_optimizer, make_schedule
from input_pipeline import Batch

TASKS = {"xe": "xe", "rl": "rl", "beam": "decode"}  # with the section of the config for each
_STEPS = 10_000


def pure_program(
    task: str, config: ConfigDict, family: Family, model: CaptionModel
) -> tuple[Callable, Callable[[Weights], Any]]:
    """One of `TASKS` as a function for `Devices.compile`, and what makes its first argument."""
    settings = config[TASKS[task]]
    outline = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), model)

    def search(weights: Weights, batch: Batch) -> jax.Array:
        limits = {"max_words": config.data.max_words, "beam_size": settings.beam_size}
        tokens = beam_search(with_weights(outline, weights), batch, **limits).tokens
        return jax.lax.all_gather(tokens, AXIS, tiled=True)

    if task == "beam":
        return search, lambda weights: weights

    schedule = make_schedule(settings, _STEPS, _STEPS)
    optimizer = make_optimizer(settings, schedule, _STEPS, config.dtype)
    layout = {"accumulation": settings.accumulation, "axis_name": AXIS}
    if task == "xe":
        step = make_xe_step(outline, family.objective(config), optimizer, **layout)
    else:
        step = make_rl_step(
            outline,
            optimizer,
            reward_fn=_uneven_reward,
            max_words=config.data.max_words,
            samples=settings.samples,
            baseline=settings.baseline,
            **layout,
        )

    def start(weights: Weights) -> TrainState:
        return TrainState.create(with_weights(outline, weights), optimizer, jax.random.PRNGKey(0))

    return step, start


def stage_step(
    task: str, config: ConfigDict, family: Family, model: CaptionModel, devices: Devices
) -> tuple[Any, Any]:
    """The program on `devices`, and its first argument: a `TrainState`, or for a beam weights."""
    function, start = pure_program(task, config, family, model)
    state = devices.replicate(start(weights_of(model) | frozen_of(model)))
    return devices.compile(function, donate=task != "beam"), state


def _uneven_reward(captions: jax.Array, batch: Batch, table: NgramTable) -> jax.Array:
    """An untrained model's rewards are mostly all 0, and a step may skip what has no advantage."""
    return cider_reward(captions, batch, table) + 0.01 * jnp.arange(captions.shape[1]) ** 2


def compiled_peak(compiled: Any) -> int:
    """The bytes that a program holds while it runs: its arguments, results and scratch space."""
    memory = compiled.memory_analysis()
    results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + results + memory.temp_size_in_bytes
