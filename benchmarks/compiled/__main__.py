"""Compile the recipes and the encoder for NVIDIA cards, and lower them for a TPU."""

import argparse
import itertools

import jax

from benchmarks.coco_size import RECIPES
from benchmarks.compiled.cards import CARDS, compile_for_card
from benchmarks.compiled.programs import TOWERS, lower_for_tpu, trace, trace_encoder
from benchmarks.compiled.report import count, heaviest
from benchmarks.random_vlm import SIZES
from benchmarks.steps import TASKS
from benchmarks.synthetic import graphs_of
from caption_core.family import get_config
from input_pipeline.errors import command_line

_ENCODER = "encoder"
_TOKENS = 32  # for a recipe that leaves the length to its data
_MODELS = [*RECIPES, "vlm_small", _ENCODER]
# Each target's card, how many of it, and the type of its fastest products.
_TARGETS = {
    "h100": ("h100", 1, "bfloat16"),
    "8xh100": ("h100", 8, "bfloat16"),
    "a100": ("a100", 1, "bfloat16"),
    "t4": ("t4", 1, "float16"),
    "tpu": ("", 1, "bfloat16"),
}
_HEADER = """\
| Recipe | Step | Target | Images | Memory, GB | Kernels | Host waits | Moved, MB an image \
| Products, TFLOP | Collectives | Bound, images a second |
|---|---|---|--:|--:|--:|--:|--:|--:|---|--:|"""


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compiled", description=__doc__)
    add = parser.add_argument
    add("--recipes", nargs="+", choices=_MODELS, default=_MODELS)
    add("--steps", nargs="+", choices=list(TASKS), default=list(TASKS), help="of a recipe")
    add("--targets", nargs="+", choices=list(_TARGETS), default=list(_TARGETS))
    add("--dtype", choices=["float32", "bfloat16", "float16"], help="by default, each card's best")
    add("--regions", type=int, default=36, help="and as many relations (36)")
    add("--smolvlm", choices=list(SIZES), default="256M", help="the size of vlm_small (256M)")
    add("--accumulation", type=int, help="by default, each recipe's own")
    add("--heaviest", type=int, default=0, metavar="N", help="list the N that move most bytes")
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")  # so that no card, and no cloud, is looked for
    print(_HEADER)
    with command_line():
        for recipe in args.recipes:
            tasks = TOWERS if recipe == _ENCODER else args.steps
            for task, target in itertools.product(tasks, args.targets):
                row = _row(recipe, task, target, args)
                print(f"| `{recipe}` | {task} | {target} | {row}", flush=True)


def _row(recipe: str, task: str, target: str, args: argparse.Namespace) -> str:
    name, cards, dtype = _TARGETS[target]
    devices = CARDS[name].devices(cards) if name else jax.devices()[:1]
    if recipe == _ENCODER:
        program = trace_encoder(task, devices, args.dtype or dtype)
    else:
        base = SIZES[args.smolvlm]
        family = RECIPES.get(recipe) or base.family
        batches = graphs_of(args.regions) if recipe in RECIPES else base.batch
        config = get_config(recipe, family=family)
        config.update(dtype=args.dtype or dtype, matmul_precision="")
        config.data.max_words = config.data.max_words or _TOKENS
        if args.accumulation:
            config.xe.accumulation = config.rl.accumulation = args.accumulation
        program = trace(task, config, family, devices, batches)
    if not name:
        lower_for_tpu(program)
        return f"{program.images} | lowered |{' |' * 6}"
    card = CARDS[name]
    counts = count(compile_for_card(program.lowered()), program)
    shared = sum(kernel.launches * kernel.bytes for kernel in counts.collectives)
    cells = [
        program.images,
        f"{counts.memory / 1e9:.1f}" + " (too much)" * (counts.memory > card.room),
        f"{counts.launches:,}",
        counts.host_waits,
        f"{cards * counts.bytes_moved / program.images / 1e6:,.0f}",
        f"{cards * counts.flops / 1e12:.2f}",
        f"{len(counts.collectives)}, of {shared / 1e6:,.0f} MB" if shared else "",
        f"{program.images / counts.least_seconds(card, cards):,.0f}",
    ]
    details = f"\n{heaviest(counts, args.heaviest)}" if args.heaviest else ""
    return " | ".join(map(str, cells)) + " |" + details


if __name__ == "__main__":
    main()
