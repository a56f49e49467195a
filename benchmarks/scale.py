"""How start-up, memory and step time grow with the number of images, on narrow synthetic data."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import jax

import tcic_jax
from benchmarks.speed.worker import Worker, process_peak_bytes
from benchmarks.stored import write_dataset
from benchmarks.synthetic import CAPTIONS, TRAINING_IMAGES, coco_captions
from caption_core import NgramTable
from caption_core.runtime.devices import Devices
from caption_core.training.first_weights import first_weights
from caption_core.training.stage import Stage
from input_pipeline import Dataset
from input_pipeline.data.order import STAGES
from input_pipeline.process import tune_process

_WIDTH, _TIMED_STEPS = 32, 20


def measure(path: Path) -> str:
    """The model is small, so that whatever grows with the data shows."""
    tune_process()
    config, family = tcic_jax.get_config("transformer_coco"), tcic_jax.FAMILY
    config.model.update(width=64, feed_forward=128, encoder_layers=1)
    config.data.loader = "numpy"
    weights, parts = first_weights(config, family, Dataset(path)), []
    for name in STAGES:
        config[name].batch_size = 16
        began = time.perf_counter()
        stage = Stage(name, config, family, Dataset(path), Devices(count=1))
        batches = stage.batches(0)
        batch, _ = next(batches), stage.program  # which builds the reward's table
        start_up = time.perf_counter() - began
        state, seconds = stage.step(stage.initial_state(weights), batch)[0], []
        for _ in range(_TIMED_STEPS):
            began = time.perf_counter()
            state, _ = jax.block_until_ready(stage.step(state, next(batches)))
            seconds.append(time.perf_counter() - began)
        step = 1000 * statistics.median(seconds)
        parts.append(f"{name} starts in {start_up:.2f} s and steps in {step:.0f} ms")
    return f"{'; '.join(parts)}; peak memory {process_peak_bytes() / 1e9:.2f} GB"


def measure_table(images: int) -> str:
    captions = coco_captions(images)
    began = time.perf_counter()
    table = NgramTable.build(captions)
    seconds, size = time.perf_counter() - began, table.entries.nbytes + table.starts.nbytes
    return (
        f"The reward's table for {images * CAPTIONS:,} captions: built in {seconds:.1f} s, "
        f"{len(table.entries):,} n-grams, {size / 1e6:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[12_000, 120_000])
    print("Start-up leaves out imports, the first weights and compilation.")
    for images in parser.parse_args().images:
        with tempfile.TemporaryDirectory() as scratch, Worker() as process:
            path = write_dataset(Path(scratch, "dataset"), images, _WIDTH).path
            print(f"{images:,} images: {process.call(measure, path)}", flush=True)
    print(measure_table(TRAINING_IMAGES))


if __name__ == "__main__":
    main()
