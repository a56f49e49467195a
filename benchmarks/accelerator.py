"""Check and time the encoder and the steps on this machine's GPU or TPU, on synthetic data."""

import argparse
import contextlib
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from ml_collections import ConfigDict

import sfa_jax
import tcic_jax
from benchmarks.random_vlm import SIZES
from benchmarks.steps import TASKS, stage_step
from benchmarks.synthetic import COCO_SCHEMA, coco_captions, graphs_of
from caption_core import Family, NgramTable
from caption_core.family import get_config
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runtime.devices import Devices
from input_pipeline.encoders.placement import Placement, fastest_dtype
from input_pipeline.encoders.regions import grid_boxes, patch_shares
from input_pipeline.encoders.siglip import VisionConfig, VisionTower
from input_pipeline.photos.extractor import GRID
from input_pipeline.process import tune_process

_FAMILIES = {"tcic": tcic_jax.FAMILY, "sfa": sfa_jax.FAMILY, "vlm": SIZES["256M"].family}
_TIMED_RECIPES = {"tcic": "tcic_coco_released", "sfa": "sfa_coco", "vlm": "vlm_small"}
_REGIONS, _CHECKED_IMAGES, _TABLE_IMAGES = 36, 4, 10_000
_WORDS = 20
_TOLERANCE = 1e-3  # sums are taken in another order, and a GPU's order varies from run to run
_REPEATS, _SECONDS_A_TIMING = 5, 1.0


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accelerator", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("accelerator.json"), help="(accelerator.json)")
    add("--dtype", choices=["float32", "bfloat16", "float16"], help="by default, the card's best")
    add("--families", nargs="*", choices=list(_FAMILIES), default=list(_FAMILIES))
    add("--images", type=int, help="in a timed batch; by default, the recipe's")
    args = parser.parse_args()
    tune_process(share_accelerator=False, cache=False)
    device = jax.devices()[0]
    dtype = args.dtype or np.dtype(fastest_dtype(device)).name
    found: dict[str, Any] = {"device": device.device_kind, "jax": jax.__version__, "dtype": dtype}
    for name, result in _results(args.families, device, dtype, args.images):
        found[name] = result
        print(f"{name}: {result}", flush=True)
        args.out.write_text(json.dumps(found, indent=1))  # so that a later failure loses nothing
    errors = {name: each["error"] for name, each in found.items() if name.startswith("check")}
    if failed := [name for name, error in errors.items() if not error <= _TOLERANCE]:
        sys.exit(f"These differ by more than {_TOLERANCE}: {', '.join(failed)}.")


def _results(
    families: list[str], device: jax.Device, dtype: str, images: int | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    yield from _encoder_results(device, dtype, images)
    if not families:
        return
    table = NgramTable.build(coco_captions(_TABLE_IMAGES))
    for name, task in itertools.product(families, TASKS):
        family = _FAMILIES[name]
        small = get_config(f"{name}_small", family=family)
        small.data.max_words = _WORDS
        with jax.default_matmul_precision("highest"):
            ours, cpus = (
                _runner(task, small, family, each, _CHECKED_IMAGES, table)()
                for each in (device, jax.devices("cpu")[0])
            )
        yield f"check {name} {task}", {"error": _difference(ours, cpus)}

        config = get_config(_TIMED_RECIPES[name], family=family)
        config.dtype, config.data.max_words = dtype, config.data.max_words or _WORDS
        batch_size = images or config[TASKS[task]].batch_size
        run = _runner(task, config, family, device, batch_size, table)
        yield f"time {_TIMED_RECIPES[name]} {task}", _timing(run, batch_size)
    yield "check resume", {"error": _resume_error()}


def _encoder_results(
    device: jax.Device, dtype: str, images: int | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    with jax.default_matmul_precision("highest"):
        ours, cpus = (
            np.asarray(_encoder_runner(Placement([each], "float32"), _CHECKED_IMAGES)())
            for each in (device, jax.devices("cpu")[0])
        )
    yield "check encoder", {"error": float(np.linalg.norm(ours - cpus, axis=-1).max())}
    placement = Placement([device], dtype)
    photos = images or placement.photos_at_once
    yield "time encoder", _timing(_encoder_runner(placement, photos), photos)


def _encoder_runner(placement: Placement, photos: int) -> Callable[[], Any]:
    """The default encoder's shape, with random weights. Each call copies its pixels in."""
    random, config = np.random.default_rng(0), VisionConfig()

    def weight(shape: jax.ShapeDtypeStruct) -> jax.Array:
        scale = 0.03 if shape.ndim == 2 else 1
        return placement.replicate(random.normal(0, scale, shape.shape).astype(shape.dtype))

    tower = jax.tree.map(weight, nnx.eval_shape(lambda: VisionTower(config, placement.dtype)))
    pixels = random.integers(0, 256, (photos, config.image_size, config.image_size, 3), np.uint8)
    boxes = np.tile(np.concatenate([grid_boxes(1), grid_boxes(GRID)]), (photos, 1, 1))
    return lambda: placement.run(tower, pixels, patch_shares(boxes, config.patches_a_side))


def _runner(
    task: str,
    config: ConfigDict,
    family: Family,
    device: jax.Device,
    images: int,
    table: NgramTable,
) -> Callable[[], Any]:
    """Each call starts a step, on a batch that is on the device, and gives its metrics or words."""
    devices = Devices(devices=[device])
    with jax.default_device(jax.devices("cpu")[0]):  # the same first weights for every device
        model = family.new_model(config, COCO_SCHEMA)
    rows = images + -images % config[TASKS[task]].get("accumulation", 1)
    batch_of = SIZES["256M"].batch if family.encoder else graphs_of(_REGIONS)
    batch = devices.shard(batch_of(rows, config.data.max_words))
    step, state = stage_step(task, config, family, model, devices)
    extras = devices.replicate([table] * (task == "rl"))

    def run() -> Any:
        nonlocal state
        if task == "beam":
            return step(state, batch)
        state, metrics = step(state, batch, *extras)
        return metrics

    return run


def _difference(found: Any, expected: Any) -> float:
    """The share of words that differ, or the largest relative error among the metrics."""
    found, expected = jax.device_get((found, expected))
    if not isinstance(found, dict):
        return float((found != expected).mean())
    pairs = np.array([(found[name], value) for name, value in expected.items()], float)
    return float((abs(pairs[:, 0] - pairs[:, 1]) / abs(pairs[:, 1]).clip(1)).max())


def _timing(run: Callable[[], Any], images: int) -> dict[str, Any]:
    def seconds(steps: int) -> float:
        began = time.perf_counter()
        jax.block_until_ready([run() for _ in range(steps)])
        return (time.perf_counter() - began) / steps

    compiling = seconds(1)
    steps = max(1, round(_SECONDS_A_TIMING / seconds(1)))
    rates = [round(images / seconds(steps), 1) for _ in range(_REPEATS)]
    return {
        "images": images,
        "images_a_second": statistics.median(rates),
        "range": [min(rates), max(rates)],
        "compile_seconds": round(compiling, 1),
    }


def _resume_error() -> float:
    """How far the weights of a run that was stopped and resumed are from those of a whole one."""

    class Stop(Exception):
        pass

    def stop(record: dict[str, Any]) -> None:
        if record["step"] > 10:
            raise Stop

    config = tcic_jax.get_config("tcic_demo")
    config.update(log_every=5, checkpoint_every=10)
    config.data.update(loader="numpy", buckets=1)
    config.xe.steps, config.rl.steps = 20, 0
    with tempfile.TemporaryDirectory() as folder:
        runs = [Path(folder, name) for name in ("whole", "resumed")]
        with contextlib.suppress(Stop):
            tcic_jax.train(config, runs[1], callbacks=[stop])
        for run in runs:
            tcic_jax.train(config, run)
        whole, resumed = (Checkpoints(RunFolder(run)).best().weights for run in runs)
    errors = [np.square(whole[name] - resumed[name]).sum() for name in whole]
    return float(np.sqrt(sum(errors) / sum(np.square(w).sum() for w in whole.values())))


if __name__ == "__main__":
    main()
