"""A small synthetic schema and batch, with every input that a model can ask for."""

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np

from caption_core.family import Family
from input_pipeline import Batch, Example, Schema, Vocabulary
from input_pipeline.data.batch import CONCEPTS_KEPT, Shape, collate
from input_pipeline.data.schema import INPUTS, Extra
from input_pipeline.photos.examples import blank_schema
from input_pipeline.photos.options import PhotoOptions
from input_pipeline.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN

# The sizes all differ, so that one axis cannot pass for another.
_COUNTS = {"labels": 11, "relations": 13, "scenes": 17, "concepts": CONCEPTS_KEPT + 3}
_WORDS = (*SPECIAL_WORDS, *(f"word{n}" for n in range(19)))
_REGIONS, _RELATIONS, _CAPTION_WORDS = (4, 2, 6), (2, 0, 7), ((4, 1), (2, 0), (3, 4))
SCHEMA = Schema(
    Vocabulary(_WORDS, len(_WORDS)),
    feature_size=10,
    sources=dict.fromkeys(INPUTS, "synthetic"),
    names={kind: tuple(f"{kind}{n}" for n in range(count)) for kind, count in _COUNTS.items()},
)


def schema_for(family: Family, extras: Mapping[str, Extra] | None = None) -> Schema:
    """`SCHEMA`, with the features and tokens of the family's own encoder if it has one."""
    attached = {name: extra._asdict() for name, extra in (extras or {}).items()}
    schema = dataclasses.replace(SCHEMA, sources={**SCHEMA.sources, **attached})
    if family.encoder:
        own = blank_schema(PhotoOptions(family.encoder).new_extractor(False))
        sources = {**schema.sources, **own.sources}
        schema = dataclasses.replace(schema, feature_size=own.feature_size, sources=sources)
    return dataclasses.replace(schema, vocabulary=family.vocabulary(schema))


def synthetic_batch(
    inputs: Collection[str], seed: int = 0, padding: int = 0, schema: Schema = SCHEMA
) -> Batch:
    """Three images of different sizes. The second has no relations, and lacks a caption.

    Args:
      inputs: The fields to fill, as a loader would. The others are empty or zero.
      seed: Fixes the values. The sizes are the same for every seed.
      padding: How many more regions, relations and positions of padding to add.
      schema: What `schema_for` gave.
    """
    random = np.random.default_rng(seed)
    examples = [
        _example(random, *sizes, schema) for sizes in zip(_REGIONS, _RELATIONS, strict=True)
    ]
    shape = Shape(
        regions=max(_REGIONS) + padding,
        relations=max(_RELATIONS) + padding if "relations" in inputs else 0,
        captions=(2, np.max(_CAPTION_WORDS) + 1 + padding),
    )
    batch = collate(examples, range(len(examples)), shape, schema, inputs)
    for place, words in np.ndenumerate(_CAPTION_WORDS):
        if words:
            tokens = random.integers(UNKNOWN + 1, len(_WORDS), words)
            batch.captions[place][: words + 1] = [*tokens, END]
    return batch


def _example(random: np.random.Generator, regions: int, relations: int, schema: Schema) -> Example:
    return Example(
        features=random.normal(size=(regions, schema.feature_size)),
        boxes=np.sort(random.random((regions, 2, 2)), axis=1).reshape(regions, 4),
        labels=random.integers(_COUNTS["labels"], size=regions),
        relations=random.integers([regions, _COUNTS["relations"], regions], size=(relations, 3)),
        scenes=random.dirichlet(np.ones(_COUNTS["scenes"])),
        concepts=random.permutation(_COUNTS["concepts"])[:CONCEPTS_KEPT],
        concept_scores=-np.sort(-random.random(CONCEPTS_KEPT)),
        extras={  # whole numbers are 0 or 1, which any table has rows for
            name: random.uniform(0, 2, extra.shape_for(regions)).astype(extra.dtype)
            for name, extra in schema.extras.items()
        },
    )
