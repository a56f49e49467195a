"""What training steers by: the CIDEr of greedy captions on the validation split, and its loss."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from caption_core.cider.corpus import SplitCider
from caption_core.decoding.driver import DecodingDriver, decoding_precision
from caption_core.family import Family
from caption_core.modeling.losses import count_tokens, cross_entropy
from caption_core.modeling.model import Weights, with_weights
from caption_core.runtime.devices import AXIS, Devices
from input_pipeline import Batch, Dataset
from input_pipeline.building.splits import FEWEST_TO_CHOOSE_BY
from input_pipeline.data.order import BatchPlan, captioned_images

_CAPTIONS_SHOWN = 5


class Validation(NamedTuple):
    cider: float
    loss: float  # cross-entropy for each token, with the label smoothing of training
    captions: list[str]  # a few, to read
    collapsed: bool = False


def can_choose_by(dataset: Dataset) -> bool:
    """Whether the validation split is large enough to tell better weights from worse."""
    return len(captioned_images(dataset, "val")) >= FEWEST_TO_CHOOSE_BY


def has_collapsed(captions: Sequence[str]) -> bool:
    """Whether a model writes one caption, whatever the image."""
    enough = len(captions) >= FEWEST_TO_CHOOSE_BY
    return enough and max(Counter(captions).values()) >= 0.9 * len(captions)


class Validator:
    def __init__(
        self, config: ConfigDict, family: Family, dataset: Dataset, devices: Devices
    ) -> None:
        dataset = family.spelled(dataset)
        self._dataset, self._devices, schema = dataset, devices, dataset.schema
        self.can_choose = can_choose_by(dataset)
        self._cider = SplitCider(dataset, "val")
        self._examples = list(dataset.read(self._cider.images))
        model = family.outline(config, schema)
        inputs = (*family.inputs(config, schema), *dataset.held)
        self._driver = DecodingDriver([model], schema, inputs, devices, config)
        self._plan = BatchPlan(
            dataset,
            split="val",
            batch_size=-(-config.xe.batch_size // config.xe.accumulation),
            stage="xe",
            seed=0,
            captions_per_image=config.data.captions_per_image,
            max_words=config.data.max_words,
            inputs=inputs,
            buckets=config.data.buckets,
        )
        smoothing = config.loss.get("label_smoothing", 0.0)

        def validation_loss(weights: Weights, batch: Batch) -> tuple[jax.Array, jax.Array]:
            trained = with_weights(model, weights).faster()
            with decoding_precision(config):
                memory = trained.encode(batch)
                output, states = trained.readout(memory, trained.states(memory, batch.captions))
                loss = cross_entropy(output, states, batch.captions, smoothing)
            return jax.lax.psum((loss, count_tokens(batch.captions)), AXIS)

        self._loss_and_tokens = devices.compile(validation_loss)

    def __call__(self, weights: Weights) -> Validation:
        tokens = self._driver.decode([weights], self._examples)
        schema = self._dataset.schema
        captions = [
            schema.facts.fill(schema.vocabulary.decode(row), example.facts)
            for row, example in zip(tokens.tolist(), self._examples, strict=True)
        ]
        shown = zip(self._cider.images[:_CAPTIONS_SHOWN], captions, strict=False)
        named = [f"{self._dataset.file_names[index]}: {caption}" for index, caption in shown]
        cider, loss = self._cider.mean(captions), self._loss(weights)
        return Validation(cider, loss, named, has_collapsed(captions))

    def _loss(self, weights: Weights) -> float:
        devices, totals = self._devices, np.zeros(2)
        for step in range(self._plan.steps_per_epoch):
            batch = self._plan.batch(step, devices.rows_of(self._plan.batch_size))
            totals += devices.fetch(self._loss_and_tokens(weights, devices.shard(batch)))
        loss, tokens = totals
        return float(loss / tokens)
