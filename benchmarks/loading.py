"""Time both loaders on synthetic 36 x 2,048 features, from the page cache and from disk (Linux)."""

import argparse
import contextlib
import gc
import os
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.stored import write_dataset
from benchmarks.synthetic import FEATURE_SIZE
from input_pipeline import Dataset
from input_pipeline.data.loaders import LOADERS
from input_pipeline.data.order import BatchPlan


def images_a_second(path: Path, loader: str, batch_size: int) -> float:
    """Over one epoch, in which no image is read twice."""
    dataset = Dataset(path)
    steps = len(dataset.indices("train")) // batch_size
    batches = dataset.batches(batch_size=batch_size, stop_step=steps, loader=loader)
    began = time.perf_counter()
    with contextlib.closing(batches):
        images = sum(batch.image_mask.sum() for batch in batches)
    return images / (time.perf_counter() - began)


def drop_from_page_cache(folder: Path) -> None:
    gc.collect()  # pages that are still mapped would stay
    for path in folder.glob("*.bin"):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def padding_share(dataset: Dataset, batch_size: int, buckets: int) -> tuple[float, int]:
    """The share of an epoch's object and relation nodes that are padding, and its shapes."""
    plan = BatchPlan(dataset, "train", batch_size, "xe", 0, 5, 16, ("relations",), buckets)
    shapes = [plan.images(step)[1] for step in range(plan.steps_per_epoch)]
    real = (dataset.counts("region") + dataset.counts("relation"))[dataset.indices("train")].sum()
    nodes = batch_size * sum(shape.regions + shape.relations for shape in shapes)
    return 1 - real / nodes, len(set(shapes))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.loading", description=__doc__)
    parser.add_argument("--images", type=int, default=12_000)
    parser.add_argument("--batch-size", type=int, default=112)
    parser.add_argument("--folder", help="where to write the data: on the disk to be measured")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        ragged = write_dataset(Path(scratch, "ragged"), args.images, 1, ragged=True)
        for buckets in (1, 8):
            share, shapes = padding_share(ragged, args.batch_size, buckets)
            print(f"ragged, data.buckets={buckets}: {share:.1%} padding, shapes: {shapes}")

        path = write_dataset(Path(scratch, "even"), args.images, FEATURE_SIZE).path
        for loader in LOADERS:
            for cache in ("warm", "cold"):
                if cache == "warm":
                    images_a_second(path, loader, args.batch_size)
                rates = []
                for _ in range(3):
                    if cache == "cold":
                        drop_from_page_cache(path)
                    rates.append(images_a_second(path, loader, args.batch_size))
                print(
                    f"{loader}, {cache} cache: {statistics.median(rates):,.0f} images a second "
                    f"({min(rates):,.0f} to {max(rates):,.0f})"
                )


if __name__ == "__main__":
    main()
