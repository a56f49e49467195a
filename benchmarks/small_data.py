"""Prepare 3,000 Flickr8k images with one caption each, and score the best single caption.

    python benchmarks/small_data.py dataset_flickr8k.json features.h5 data/small

It writes OUT/own, from a CSV as a user would, and OUT/official, all of Flickr8k prepared like it.
The official validation images are not among the 3,000.
"""

import argparse
import collections
import csv
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pycocoevalcap.cider.cider_scorer import precook

from caption_core.scoring.coco import coco_scores, score_table
from input_pipeline import Dataset, prepare
from input_pipeline.text.tokenizer import tokenize

IMAGES = 3000


def best_single_caption(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> str:
    """The candidate with the highest CIDEr when it is given to every image."""
    counts = [[precook(" ".join(tokenize(text))) for text in texts] for texts in references]
    frequency = collections.Counter(gram for image in counts for gram in set().union(*image))

    def weigh(grams: dict) -> tuple[dict, np.ndarray]:
        weights = {g: n * np.log(len(counts) / max(1, frequency[g])) for g, n in grams.items()}
        squares = np.bincount([len(g) for g in weights], np.square(list(weights.values())))
        return weights, np.sqrt(squares).clip(1e-9)

    # For each n-gram, the references that hold it: their length, weight, and share of the score.
    holders = collections.defaultdict(list)
    for image in counts:
        for grams in image:
            weights, norms = weigh(grams)
            length = sum(n for gram, n in grams.items() if len(gram) == 1)
            for gram, weight in weights.items():
                holders[gram].append((length, weight, weight / norms[len(gram)] / len(image)))
    columns = {gram: np.array(rows).T for gram, rows in holders.items()}

    def score(candidate: str) -> float:
        words, total = tokenize(candidate), 0.0
        weights, norms = weigh(precook(" ".join(words)))
        for gram in weights.keys() & columns.keys():
            lengths, theirs, shares = columns[gram]
            closeness = np.exp(-np.square(lengths - len(words)) / 72)
            total += (np.minimum(weights[gram], theirs) * shares) @ closeness / norms[len(gram)]
        return total

    return max(candidates, key=score)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("captions", "features", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    images = json.loads(args.captions.read_bytes())["images"]
    rows = [(i["filename"], i["sentences"][0]["raw"]) for i in images if i["split"] == "train"]
    args.out.mkdir(parents=True)
    table, own, official = (args.out / name for name in ("captions.csv", "own", "official"))
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *rows[:IMAGES]])
    features = f"--features={args.features}"
    prepare.main([features, f"--captions={table}", f"--out={own}"])
    prepare.main([features, f"--captions={args.captions}", f"--like={own}", f"--out={official}"])

    dataset = Dataset(official)
    references = [dataset.captions(index) for index in dataset.indices("val")]
    best = best_single_caption([caption for _, caption in rows[:IMAGES]], references)
    print(f"\nThe best single caption on the val split of {official}: {best}")
    print(score_table(coco_scores([best] * len(references), references)))


if __name__ == "__main__":
    main()
