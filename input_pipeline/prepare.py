"""Turn captions and region features into a dataset to train on."""

import argparse
import collections
from collections.abc import Sequence
from pathlib import Path

from input_pipeline import store
from input_pipeline.annotators.function_words import FUNCTION_WORDS
from input_pipeline.build import build_dataset
from input_pipeline.errors import UserError, command_line, some_of
from input_pipeline.readers.feature_file import read_feature_file
from input_pipeline.readers.karpathy import read_karpathy
from input_pipeline.text import tokenize


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m input_pipeline.prepare", description=__doc__)
    add = parser.add_argument
    add("--captions", type=Path, required=True, metavar="FILE", help="Karpathy split JSON")
    add("--features", type=Path, required=True, metavar="PATH", help="an HDF5 feature file")
    add("--out", type=Path, required=True, metavar="DATASET", help="a new folder")
    add("--min-count", type=int, default=5, metavar="N", help="rarer words are unknown (5)")
    add("--stopwords", type=Path, metavar="FILE", help="words that are never concepts")
    add("--concepts", type=Path, metavar="FILE", help="the only words that may be concepts")
    args = parser.parse_args(argv)
    with command_line():
        store.check_destination(args.out)
        images = read_karpathy(args.captions)
        repeated = [id_ for id_, n in collections.Counter(i.id for i in images).items() if n > 1]
        if repeated:
            raise UserError(f"{args.captions} repeats ids: {some_of(repeated)}. Keep one of each.")
        dataset = build_dataset(
            args.out,
            images,
            read_feature_file(args.features, images),
            min_count=args.min_count,
            stopwords=_read_words(args.stopwords) if args.stopwords else FUNCTION_WORDS,
            concept_words=_read_words(args.concepts) if args.concepts else None,
        )
        print(f"{args.out}: {len(dataset):,} images, {dataset.schema.vocabulary.size:,} words")


def _read_words(path: Path) -> set[str]:
    return set(tokenize(path.read_text(encoding="utf-8-sig")))


if __name__ == "__main__":
    main()
