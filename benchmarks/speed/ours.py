"""The product's own steps, beam search and reward, set up as the trainer sets them up."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from ml_collections import ConfigDict

import sfa_jax
import tcic_jax
from benchmarks.speed import work as sizes
from benchmarks.speed.flops import needed_flops
from benchmarks.speed.work import Contender, Work
from benchmarks.steps import compiled_peak, stage_step
from benchmarks.synthetic import COCO_SCHEMA
from caption_core import Family, NgramTable, beam_search, cider_reward, with_weights
from caption_core.family import get_config
from caption_core.modeling.model import weights_of
from caption_core.runtime.devices import Devices
from input_pipeline.process import tune_process
from input_pipeline.text.vocabulary import END

_RECIPES = {
    "transformer": ("transformer_coco", tcic_jax.FAMILY),
    "updown": ("updown_coco", sfa_jax.FAMILY),
    "tcic": ("tcic_coco_released", tcic_jax.FAMILY),
    "sfa": ("sfa_coco", sfa_jax.FAMILY),
}
_PEAK_SIZES = {"cpu": (1024, 2048)}
_ACCELERATOR_PEAK_SIZES = (4096, 8192)


def recipe_of(model: str, dtype: str) -> tuple[ConfigDict, Family]:
    """The baselines take the peer's sizes and settings. TCIC and SFA keep their recipes'."""
    name, family = _RECIPES[model]
    config = get_config(name, family=family)
    config.dtype, config.data.max_words = dtype, sizes.MAX_WORDS
    config.rl.update(samples=sizes.SAMPLES, baseline="leave_one_out")
    if model == "transformer":
        config.model.update(width=512, feed_forward=1024, dropout=0.1)
        config.loss.label_smoothing = 0.0
    if model == "updown":
        config.model.project_regions = True
    return config, family


def contender(work: Work, table: NgramTable) -> Contender:
    tune_process(cache=False)  # compilation is timed
    devices = Devices(count=1)
    table = devices.replicate(table)
    if work.task == "reward":
        # As inside the RL step, the captions and references are on the device already.
        arguments = devices.replicate((work.candidates(), work.batch(), table))
        reward, facts = _compile(jax.jit(cider_reward), *arguments)
        facts["rewards"] = np.asarray(reward(*arguments)).ravel().tolist()
        return Contender(lambda: reward(*arguments).block_until_ready(), facts, _device_peak)

    config, family = recipe_of(work.model, work.dtype)
    model, batch = family.build_model(config, COCO_SCHEMA, nnx.Rngs(0)), work.batch()
    weights = weights_of(model)
    if work.task != "xe":
        weights["output.bias"] = weights["output.bias"].at[END].set(sizes.NEVER_END)
    model, count = with_weights(model, weights), sum(array.size for array in weights.values())

    def search(weights: Any, batch: Any) -> Any:
        limits: dict[str, Any] = {"max_words": sizes.MAX_WORDS, "beam_size": sizes.BEAM_SIZE}
        return beam_search(with_weights(outline, weights), batch, **limits).tokens

    outline, state = family.outline(config, COCO_SCHEMA), devices.replicate(weights)
    program, extras = devices.compile(search), [table] * (work.task == "rl")
    if work.task != "beam":
        program, state = stage_step(work.task, config, family, model, devices)
    compiled, facts = _compile(program, state, devices.shard(batch), *extras)
    facts |= {"parameters": count, "flops": needed_flops(work.task, model, config, batch)}

    def run() -> None:
        nonlocal state
        result = jax.block_until_ready(compiled(state, devices.shard(batch), *extras))
        if work.task != "beam":
            state, metrics = result
            if metrics["skipped"]:
                raise FloatingPointError(f"{work.key} took a step that was not finite")

    return Contender(run, facts, _device_peak)


def _compile(program: Any, *arguments: Any) -> tuple[Callable, dict[str, Any]]:
    began = time.perf_counter()
    compiled = program.lower(*arguments).compile()
    seconds = time.perf_counter() - began
    return compiled, {"compile_seconds": seconds, "compiled_peak_bytes": compiled_peak(compiled)}


def _device_peak() -> int | None:
    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def describe_device(dtype: str) -> dict[str, Any]:
    """Its peak is the best rate of large square matrix products, in FLOP/s."""
    device, rates = jax.devices()[0], []
    for size in _PEAK_SIZES.get(device.platform, _ACCELERATOR_PEAK_SIZES):
        matrix = jax.random.normal(jax.random.key(0), (size, size), dtype)
        for _ in range(12):
            began = time.perf_counter()
            jnp.matmul(matrix, matrix).block_until_ready()
            rates.append(2 * size**3 / (time.perf_counter() - began))
    return {
        "platform": device.platform,
        "kind": device.device_kind,
        "jax": jax.__version__,
        "peak_flops": max(rates),
    }


def recipe_batch_size(model: str, task: str) -> int:
    config = recipe_of(model, "float32")[0]
    return config["decode" if task == "beam" else task].batch_size
