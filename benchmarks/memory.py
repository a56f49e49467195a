"""Compile each COCO recipe's steps at its own batch size, and report the memory that they hold."""

import argparse

import jax
from flax import nnx

from benchmarks.coco_size import RECIPES
from benchmarks.steps import compiled_peak, stage_step
from benchmarks.synthetic import COCO_SCHEMA, TRAINING_IMAGES, coco_batch, coco_captions
from caption_core import NgramTable
from caption_core.family import get_config
from caption_core.runtime.devices import Devices
from input_pipeline.data.batch import local_rows
from input_pipeline.data.order import STAGES

_JAX_TAKES = 0.75  # of a GPU's memory, by default


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.memory", description=__doc__)
    add = parser.add_argument
    add("--recipes", nargs="+", choices=list(RECIPES), default=list(RECIPES))
    add("--regions", type=int, default=36, help="and as many relations (36)")
    add("--dtype", choices=["float32", "bfloat16"], default="float32")
    add("--card", type=float, default=16, metavar="GB", help="raise accumulation to fit this (16)")
    args = parser.parse_args()
    devices, table = Devices(count=1), NgramTable.build(coco_captions(TRAINING_IMAGES))
    room = _JAX_TAKES * args.card * 1e9
    print(f"Compiled for {devices}, in {args.dtype}, with {args.regions} regions")
    for recipe in args.recipes:
        family = RECIPES[recipe]
        config = get_config(recipe, family=family)
        config.dtype = args.dtype
        model = family.build_model(config, COCO_SCHEMA, nnx.Rngs(0))
        image = coco_batch(1, args.regions, args.regions, config.data.max_words)
        for stage in STAGES:
            settings, peak = config[stage], float("inf")
            while peak > room and settings.accumulation <= settings.batch_size:
                rows = len(local_rows(settings.batch_size, settings.accumulation, 0, 1))
                batch = jax.tree.map(
                    lambda x, rows=rows: jax.ShapeDtypeStruct((rows, *x.shape[1:]), x.dtype), image
                )
                step, state = stage_step(stage, config, family, model, devices)
                peak = compiled_peak(step.lower(state, batch, *[table] * (stage == "rl")).compile())
                print(
                    f"{recipe}, {stage}, {settings.batch_size} images, "
                    f"accumulation {settings.accumulation}: {peak / 1e9:.1f} GB",
                    flush=True,
                )
                settings.accumulation = max(
                    settings.accumulation + 1, int(-(-settings.accumulation * peak // room))
                )


if __name__ == "__main__":
    main()
