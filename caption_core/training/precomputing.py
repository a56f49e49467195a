"""A dataset that carries what training need compute only once for each image."""

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from caption_core.family import Family
from caption_core.modeling.model import Weights, weights_of, with_weights
from caption_core.runtime.devices import Devices
from input_pipeline import Batch, Dataset
from input_pipeline.data.batch import Shape, collate
from input_pipeline.target import on_cpu

_MOST_BYTES = 4 * 2**30
_IMAGES_AT_ONCE = 4


def with_fixed_parts(
    config: ConfigDict, family: Family, dataset: Dataset, devices: Devices
) -> Dataset:
    """With the model's `fixed_parts` of each image as extras, where they fit in memory.

    An accelerator computes them sooner than it could be sent them, and hosts would each need all.
    """
    schema, model = dataset.schema, family.outline(config, dataset.schema)
    inputs, images = family.inputs(config, schema), np.flatnonzero(dataset.splits != "test")
    regions, relations = (int(dataset.counts(what).max()) for what in ("region", "relation"))
    shape = Shape(regions, relations, cues=max(map(len, dataset.cues), default=0))

    def batch_of(indices: np.ndarray) -> Batch:
        return collate(list(dataset.read(indices)), range(_IMAGES_AT_ONCE), shape, schema, inputs)

    @jax.jit
    def compute(frozen: Weights, batch: Batch) -> dict[str, jax.Array]:
        return with_weights(model, weights_of(model) | frozen).fixed_parts(batch)

    outlines = jax.eval_shape(lambda m, b: m.fixed_parts(b), model, batch_of(images[:1]))
    size = sum(x.size * x.dtype.itemsize for x in outlines.values()) / _IMAGES_AT_ONCE
    if not (0 < size * len(images) <= _MOST_BYTES and on_cpu() and devices.hosts == 1):
        return dataset
    parts = {name: np.zeros((len(dataset), *x.shape[1:]), x.dtype) for name, x in outlines.items()}
    frozen = jax.device_put(dict(model.read_frozen()))
    for start in tqdm(range(0, len(images), _IMAGES_AT_ONCE), "prompts", disable=None, delay=2):
        indices = images[start : start + _IMAGES_AT_ONCE]
        for name, values in compute(frozen, batch_of(indices)).items():
            parts[name][indices] = np.asarray(values)[: len(indices)]
    return dataset.carrying(dataset.cues, parts)
