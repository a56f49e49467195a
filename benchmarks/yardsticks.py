"""The CPU time and memory of the yardsticks and of counting new captions, at COCO's size.

    python -m benchmarks.yardsticks --width 256

The data is synthetic, and takes 8.5 MB of temporary disk for each unit of width.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

from benchmarks.stored import write_dataset
from caption_core.scoring.diversity import diversity_of
from caption_core.scoring.references import dataset_references
from caption_core.scoring.yardsticks import measure_yardsticks, nearest_training_images

TRAIN, VALIDATION = 113_287, 5_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=256, help="of the features")
    with tempfile.TemporaryDirectory() as folder:
        width = parser.parse_args().width
        data = write_dataset(Path(folder) / "data", TRAIN + VALIDATION, width, False, VALIDATION)
        references = dataset_references(data, "val")
        captions = [data.captions(index)[0] for index in data.indices("train")[:VALIDATION]]
        jobs = {
            "yardsticks": lambda: measure_yardsticks({"model": [captions]}, references, data, data),
            "diversity": lambda: diversity_of(captions, references.captions, data),
        }
        for name, job in jobs.items():
            start = time.process_time()
            job()
            print(f"{name}: {time.process_time() - start:.0f} CPU-seconds")
        tracemalloc.start()
        nearest_training_images(data, data.indices("val"), data)
        print(f"the look-up's peak memory: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
