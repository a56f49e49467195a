"""A recipe's compiled steps, as the trainer builds them, but with no dataset."""

from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from caption_core import (
    CaptionModel,
    Family,
    NgramTable,
    TrainState,
    cider_reward,
    make_rl_step,
    make_xe_step,
)
from caption_core.runtime.devices import AXIS, Devices
from caption_core.training.optimizer import make_optimizer, make_schedule
from input_pipeline import Batch

_STEPS = 10_000


def stage_step(
    stage: str, config: ConfigDict, family: Family, model: CaptionModel, devices: Devices
) -> tuple[Any, TrainState]:
    settings = config[stage]
    optimizer = make_optimizer(settings, make_schedule(settings, _STEPS, _STEPS), _STEPS)
    layout = {"accumulation": settings.accumulation, "axis_name": AXIS}
    outline = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), model)
    if stage == "xe":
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
    state = TrainState.create(model, optimizer, jax.random.PRNGKey(0))
    return devices.compile(step, donate=True), devices.replicate(state)


def _uneven_reward(captions: jax.Array, batch: Batch, table: NgramTable) -> jax.Array:
    """An untrained model's rewards are mostly all 0, and a step may skip what has no advantage."""
    return cider_reward(captions, batch, table) + 0.01 * jnp.arange(captions.shape[1]) ** 2


def compiled_peak(compiled: Any) -> int:
    """The bytes that a program holds while it runs: its arguments, results and scratch space."""
    memory = compiled.memory_analysis()
    results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + results + memory.temp_size_in_bytes
