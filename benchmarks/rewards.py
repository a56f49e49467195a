"""Times a TCIC recipe's RL step with a traced reward, and with rewards written in Python."""

import argparse
import dataclasses
import statistics
import time
from collections.abc import Callable

import jax
from pycocoevalcap.bleu.bleu import Bleu

import tcic_jax
from caption_core.runtime.devices import Devices
from caption_core.training.first_weights import first_weights
from caption_core.training.stage import Stage
from input_pipeline import Dataset
from input_pipeline.process import tune_process


def characters(captions: list[str]) -> list[int]:
    """Next to no work, which leaves the cost of the trip to Python."""
    return [len(caption) for caption in captions]


def pycocoevalcap_bleu(captions: list[str], references: list[list[str]]) -> list[float]:
    written = {number: [caption] for number, caption in enumerate(captions)}
    return Bleu().compute_score(dict(enumerate(references)), written, verbose=0)[1][3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, metavar="DATASET")
    parser.add_argument("--config", default="tcic_flickr8k")
    parser.add_argument("--repeats", type=int, default=20)
    args = parser.parse_args()
    tune_process(cache=False)
    config, dataset, devices = tcic_jax.get_config(args.config), Dataset(args.data), Devices()
    config.rl.reward.cider, config.data.loader = 1.0, "numpy"
    weights = first_weights(config, tcic_jax.FAMILY, dataset)

    def timer(reward: Callable | None) -> Callable[[], float]:
        family = dataclasses.replace(tcic_jax.FAMILY, reward=reward)
        stage = Stage("rl", config, family, dataset, devices)
        batch = next(stage.batches(0))

        def seconds() -> float:
            state = jax.block_until_ready(stage.initial_state(weights))
            began = time.perf_counter()
            jax.block_until_ready(stage.step(state, batch))
            return time.perf_counter() - began

        seconds()  # compiles
        return seconds

    timers = {
        "CIDEr-D, traced": timer(None),
        "and a trivial Python reward": timer(characters),
        "and pycocoevalcap's BLEU-4": timer(pycocoevalcap_bleu),
    }
    # In turns, so that a drifting machine slows each alike.
    rounds = [[seconds() for seconds in timers.values()] for _ in range(args.repeats)]
    print(f"{config.rl.batch_size * config.rl.samples} captions a step, on {devices}")
    for name, times in zip(timers, zip(*rounds, strict=True), strict=True):
        print(f"{name:30} {1000 * statistics.median(times):.0f} ms")


if __name__ == "__main__":
    main()
