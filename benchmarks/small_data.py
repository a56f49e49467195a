"""Prepare some Flickr8k images with one caption each, and score a lookup among them.

    python benchmarks/small_data.py dataset_flickr8k.json features.h5 data/small

It writes OUT/own, from a CSV as a user would, and OUT/official, all of Flickr8k prepared like it.
The official validation images are not among those of OUT/own.
"""

import argparse
import csv
import json
from pathlib import Path

from caption_core.scoring.coco import heading, points
from caption_core.scoring.references import dataset_references
from caption_core.scoring.yardsticks import measure_yardsticks
from input_pipeline import Dataset, prepare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("captions", "features", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--images", type=int, default=3000, help="the first so many (3000)")
    args = parser.parse_args()
    images = json.loads(args.captions.read_bytes())["images"]
    rows = [(i["filename"], i["sentences"][0]["raw"]) for i in images if i["split"] == "train"]
    args.out.mkdir(parents=True)
    table, own, official = (args.out / name for name in ("captions.csv", "own", "official"))
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *rows[: args.images]])
    features = f"--features={args.features}"
    prepare.main([features, f"--captions={table}", f"--out={own}"])
    prepare.main([features, f"--captions={args.captions}", f"--like={own}", f"--out={official}"])

    dataset = Dataset(official)
    references = dataset_references(dataset, "val")
    nearest = measure_yardsticks({}, references, dataset, Dataset(own)).nearest
    print(f"\nThe caption of the nearest training image, on the val split of {official}:")
    for key, metric in nearest.items():
        print(heading(key), points(metric.score))


if __name__ == "__main__":
    main()
