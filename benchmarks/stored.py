"""A synthetic dataset on disk, written straight into the stored format, which is quick."""

import dataclasses
from pathlib import Path

import numpy as np

from benchmarks.synthetic import CAPTIONS, COCO_SCHEMA, coco_captions, coco_example
from input_pipeline import Dataset
from input_pipeline.data import store, twins
from input_pipeline.data.features import crc, digest
from input_pipeline.json_files import write_json

_DISTINCT_IMAGES = 500  # the rest repeat these, with captions of their own
_DTYPES = {
    "features": np.float16,
    **dict.fromkeys(["boxes", "scenes", "concept_scores"], np.float32),
    **dict.fromkeys(["labels", "relations", "concepts"], np.int32),
}


def write_dataset(
    destination: Path, images: int, width: int, ragged: bool = False, validation: int = 100
) -> Dataset:
    """Each image has 36 regions and 36 relations, or if ragged, 10 to 100 and 0 to 100."""
    random = np.random.default_rng(0)
    sizes = np.full((_DISTINCT_IMAGES, 2), 36)
    if ragged:
        sizes = random.integers([10, 0], 101, sizes.shape)
    examples = [coco_example(random, regions, links, width) for regions, links in sizes]
    captions = coco_captions(images)
    tokens = [words for of_image in captions for words in of_image]
    with store.new_dataset(destination) as writer:
        for name, dtype in _DTYPES.items():
            arrays = [getattr(example, name).astype(dtype) for example in examples]
            join = np.stack if name in ("scenes", "concepts", "concept_scores") else np.concatenate
            for first in range(0, images, _DISTINCT_IMAGES):
                writer.append(name, join(arrays[: images - first]))
        regions, relations = np.resize(sizes, (images, 2)).T
        counts = {"region": regions, "relation": relations, "caption": np.full(images, CAPTIONS)}
        for name, count in {**counts, "token": np.array(list(map(len, tokens)))}.items():
            writer.append(f"{name}_spans", np.stack([count.cumsum() - count, count.cumsum()], 1))
        writer.append("feature_starts", regions.cumsum() - regions)
        features = [example.features.astype(np.float16) for example in examples]
        repeated = np.arange(images, dtype=np.int32) % _DISTINCT_IMAGES
        writer.append("digests", np.array(list(map(digest, features)), np.uint64)[repeated])
        writer.append("crcs", np.array(list(map(crc, features)), np.uint32)[repeated])
        sketches = random.normal(0, 0.09, (images, twins.SKETCH_SIZE)).astype(np.float16)
        writer.append("sketches", sketches)
        writer.append("twins", np.arange(images, dtype=np.int32))
        writer.append("tokens", np.concatenate(tokens))

        dataclasses.replace(COCO_SCHEMA, feature_size=width).save(writer.folder)
        index = {
            "ids": list(range(images)),
            "file_names": [f"synthetic_{number}" for number in range(images)],
            "splits": ["val"] * validation + ["train"] * (images - validation),
            "sizes": [None] * images,
        }
        write_json(writer.folder / "images.json", index)
        spell = COCO_SCHEMA.vocabulary.decode
        texts = [[spell(words.tolist()) for words in of_image] for of_image in captions]
        write_json(writer.folder / "captions.json", texts)
        writer.finish(fingerprint=f"synthetic {images} {width} {ragged}", synthetic=True)
    return Dataset(destination)
