"""Time and memory of training, the reward and decoding, as synthetic captions grow longer.

The models are untrained, so every caption that they write runs to the limit.
"""

import argparse
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from flax import nnx

import sfa_jax
import tcic_jax
from benchmarks.steps import compiled_peak, stage_step
from benchmarks.synthetic import COCO_SCHEMA, coco_batch, coco_captions
from caption_core import NgramTable, beam_search, cider_reward, with_weights
from caption_core.modeling.model import weights_of
from caption_core.runtime.devices import Devices
from input_pipeline import Batch
from input_pipeline.process import tune_process
from input_pipeline.text.vocabulary import END, SPECIAL_WORDS

_PACKAGES = {"tcic_small": tcic_jax, "sfa_small": sfa_jax}
_REGIONS, _SAMPLES, _BEAM, _REPEATS = 36, 8, 3, 2

Program = tuple[str, Callable, tuple[Any, ...]]  # its name, a jitted function, its arguments


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.long_captions", description=__doc__)
    parser.add_argument("--words", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--images", type=int, default=8, help="in a batch (8)")
    parser.add_argument("--only", default="", metavar="TEXT", help="the rows whose name holds this")
    args = parser.parse_args()
    tune_process(cache=False)
    table = NgramTable.build(coco_captions(1000))
    print(f"{args.images} images with one caption each. Seconds are CPU time.")
    for words in args.words:
        for name, function, arguments in _programs(_batch(args.images, words), table):
            if args.only in name:
                print(f"{name}, {words} words: {_measure(function, arguments)}", flush=True)


def _batch(images: int, words: int) -> Batch:
    first, random = len(SPECIAL_WORDS), np.random.default_rng(0)
    text = random.integers(first, COCO_SCHEMA.vocabulary.size, (images, 1, words), np.int32)
    captions = np.pad(text, [(0, 0), (0, 0), (0, 1)], constant_values=END)
    return coco_batch(images, _REGIONS, _REGIONS, 1)._replace(captions=captions, references=text)


def _programs(batch: Batch, table: NgramTable) -> Iterator[Program]:
    words, devices = batch.references.shape[-1], Devices(count=1)
    yield "reward", jax.jit(cider_reward), (batch.references.repeat(_SAMPLES, 1), batch, table)
    for recipe, package in _PACKAGES.items():
        config = package.get_config(recipe)
        config.data.max_words, config.rl.samples = words, _SAMPLES
        model = package.FAMILY.build_model(config, COCO_SCHEMA, nnx.Rngs(0))
        search = jax.jit(functools.partial(_search, model, words))
        yield f"{recipe} beam {_BEAM}", search, (weights_of(model), batch)
        for stage, extras in {"xe": (), "rl": (table,)}.items():
            step, state = stage_step(stage, config, package.FAMILY, model, devices)
            yield f"{recipe} {stage} step", step, (state, devices.shard(batch), *extras)


def _search(model: Any, words: int, weights: Any, batch: Batch) -> jax.Array:
    return beam_search(with_weights(model, weights), batch, max_words=words, beam_size=_BEAM).tokens


def _measure(function: Any, arguments: tuple[Any, ...]) -> str:
    compiled, seconds = function.lower(*arguments).compile(), []
    for _ in range(_REPEATS):
        copies = jax.block_until_ready(jax.tree.map(jax.numpy.array, arguments))  # steps donate
        start = time.process_time()
        jax.block_until_ready(compiled(*copies))
        seconds.append(time.process_time() - start)
    megabytes = compiled_peak(compiled) / 1e6
    return f"{min(seconds):.3f} s, {megabytes:.1f} MB"


if __name__ == "__main__":
    main()
