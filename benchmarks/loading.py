"""Time the loaders on synthetic 36 x 2,048 features, from the page cache and from disk (Linux)."""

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
from input_pipeline.data.schema import INPUTS


def rates(path: Path, loader: str, batch_size: int) -> tuple[float, float]:
    """Images a second, and a CPU second, over one epoch. The clocks start at the first batch."""
    plan = BatchPlan(Dataset(path), "train", batch_size, "xe", 0, 5, 16, tuple(INPUTS), 8)
    batches = LOADERS[loader](plan, range(plan.steps_per_epoch), range(batch_size))
    with contextlib.closing(batches):
        next(batches)
        wall, cpu = time.perf_counter(), time.process_time()
        images = sum(batch.image_mask.sum() for batch in batches)
        return images / (time.perf_counter() - wall), images / (time.process_time() - cpu)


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
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--demand",
        type=int,
        default=14_600,
        help="images a second to feed: by default, about an H100's bound in TCIC's XE (14600)",
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        ragged = write_dataset(Path(scratch, "ragged"), args.images, 1, ragged=True)
        for buckets in (1, 8):
            share, shapes = padding_share(ragged, args.batch_size, buckets)
            print(f"ragged, data.buckets={buckets}: {share:.1%} padding, shapes: {shapes}")

        local = write_dataset(Path(scratch, "even"), args.images, FEATURE_SIZE).path
        print(f"\n| Loader | Cache | Images a second | For each core | Cores for {args.demand:,} |")
        print("|---|---|--:|--:|--:|")
        for loader in ("numpy", "tf.data"):
            for cache in ("cold", "warm"):  # the one leaves the cache full for the other
                timings = []
                for _ in range(args.repeats):
                    if cache == "cold":
                        drop_from_page_cache(local)
                    timings.append(rates(local, loader, args.batch_size))
                overall, of_core = zip(*timings, strict=True)
                core = statistics.median(of_core)
                print(
                    f"| {loader} | {cache} | {statistics.median(overall):,.0f} "
                    f"({min(overall):,.0f} to {max(overall):,.0f}) | {core:,.0f} | "
                    f"{args.demand / core:.1f} |"
                )


if __name__ == "__main__":
    main()
