"""How true a dataset's region names are, and how much its scene graphs differ, on validation."""

import argparse

from input_pipeline import Dataset
from input_pipeline.photos import objects
from input_pipeline.readers.records import FIXED_LABELS


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.graphs", description=__doc__)
    parser.add_argument("--data", required=True, metavar="DATASET")
    dataset = Dataset(parser.parse_args().data)
    labels, vocabulary = dataset.schema.names["labels"], dataset.schema.vocabulary
    images, used, graphs = dataset.indices("val"), [], set()
    for index, example in zip(images, dataset.read(images), strict=True):
        said = {word for text in dataset.captions(index) for word in vocabulary.tokenize(text)}
        names = {labels[label] for label in example.labels} - {*FIXED_LABELS, *objects.LABELS}
        used += [vocabulary.tokenize(name)[-1] in said for name in names]
        graphs.add(example.relations.tobytes())
    print(
        f"{len(images):,} photos have {len(used) / len(images):.1f} distinct names each, of which "
        f"their references use {sum(used) / len(used):.1%}. Distinct sets of relations: "
        f"{len(graphs):,}."
    )


if __name__ == "__main__":
    main()
