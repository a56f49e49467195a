"""How well familiarity tells two subjects apart among the photos of one dataset.

Own photos have WORD in every caption, and foreign ones in none. Familiarity is fitted to half of
the training split's own photos, with its limit from a quarter, and tried on the last quarter.
"""

import argparse

import numpy as np

from input_pipeline import Dataset
from input_pipeline.familiarity import Familiarity
from input_pipeline.photos.extractor import starts_with_whole


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.familiarity", description=__doc__)
    parser.add_argument("dataset", type=Dataset)
    parser.add_argument("words", nargs="+", metavar="WORD")
    args = parser.parse_args()
    dataset, images = args.dataset, args.dataset.indices("train")
    regions = slice(1 if starts_with_whole(dataset.schema.sources["features"]) else None)
    means = np.array([e.features[regions].mean(0, dtype=np.float32) for e in dataset.read(images)])
    for word in args.words:
        uses = [[word in text.lower() for text in dataset.captions(image)] for image in images]
        own, foreign = means[list(map(all, uses))], means[[not any(its) for its in uses]]
        familiarity = Familiarity.fit(own[::2], own[1::4])
        assert familiarity, f"too few photos have {word} in every caption"
        print(f"{word}: fitted to {len(own[::2]):,} photos")
        for name, photos in {"own": own[3::4], "foreign": foreign}.items():
            flagged = np.mean([not familiarity.judge(photo[None]).familiar for photo in photos])
            print(f"  {name}: {flagged:.1%} of {len(photos):,} flagged")


if __name__ == "__main__":
    main()
