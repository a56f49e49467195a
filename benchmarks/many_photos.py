"""How the memory of `extract` and `caption`, and their cost a photo, grow with the photos.

The pictures and the random encoder are tiny, so that whatever grows with the collection shows.
"""

import argparse
import importlib
import logging
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed.worker import Worker, process_peak_bytes
from caption_core.commands.main import tcic_jax_command
from input_pipeline.errors import log

_FEW = 80  # photos train the model, compile whole and half batches, and show the cost of starting
_SETTINGS = {f"model.{part}_size": 16 for part in ("hidden", "embedding", "attention")}
_SETTINGS |= {"model.concepts": 2, "xe.steps": 30, "rl.steps": 0, "decode.consensus": 0}
_SETTINGS |= {"decode.beam_size": 1, "data.max_words": 4}


def write_photos(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"{number // 1000:03}/{number:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8)).save(path)


def _run(words: list[str]) -> tuple[float, int]:
    log.addHandler(logging.NullHandler())
    log.propagate = False
    tcic_jax_command(words)
    return time.process_time(), process_peak_bytes()


def cost(*words: object) -> tuple[float, int]:
    """A command's CPU-seconds and peak bytes, in a process of its own."""
    with Worker() as process:
        return process.call(_run, list(map(str, words)))


def measure(scratch: Path, counts: list[int], verbs: list[str]) -> None:
    # By name, or mypy would ask the tests for types.
    encoder = importlib.import_module("tests.encoders.tiny").write_siglip(scratch / "encoder")
    encoding = ["--encoder", encoder, "--regions", "grid", "--grid", 2]
    run = ["--workdir", scratch / "run"]
    for count in (_FEW, *counts):
        write_photos(scratch / str(count), count)
    rows = [f"{n:06}.jpg,a {('red', 'blue')[n % 2]} wall" for n in range(_FEW)]
    (scratch / "few.csv").write_text("\n".join(["image,caption", *rows]))
    data = ["--photos", scratch / str(_FEW), "--captions", scratch / "few.csv"]
    settings = [f"--config.{key}={value}" for key, value in _SETTINGS.items()]
    cost("fit", "--family", "sfa", *data, *encoding, *run, *settings)
    for verb in verbs:
        words = [*encoding, "--photos"] if verb == "extract" else run
        for number, count in enumerate((_FEW, _FEW, *counts)):  # the first time, it compiles
            out = scratch / f"{verb}-{number}"
            seconds, peak = cost(
                verb, *words, scratch / str(count), "--out", out, "--batch-size", 32
            )
            if count == _FEW:
                to_start, at_least = seconds, peak
                continue
            print(
                f"{verb}, {count:,} photos: {1000 * (seconds - to_start) / (count - _FEW):.2f} ms "
                f"of CPU each, after {to_start:.1f} s to start; {peak / 1e6:.0f} MB at the peak, "
                f"against {at_least / 1e6:.0f} for {_FEW}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.many_photos", description=__doc__)
    verbs = ["extract", "caption"]
    parser.add_argument("--photos", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--verbs", nargs="+", choices=verbs, default=verbs)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), args.photos, args.verbs)


if __name__ == "__main__":
    main()
