"""The score that training steers by: CIDEr of greedy captions on the validation split."""

from typing import NamedTuple

from ml_collections import ConfigDict

from caption_core.cider.corpus import SplitCider
from caption_core.decoding.driver import DecodingDriver
from caption_core.family import Family
from caption_core.modeling.model import Weights
from caption_core.runtime.devices import Devices
from input_pipeline import Dataset

_CAPTIONS_SHOWN = 5


class Validation(NamedTuple):
    cider: float
    captions: list[str]  # a few, to read


class Validator:
    def __init__(
        self, config: ConfigDict, family: Family, dataset: Dataset, devices: Devices
    ) -> None:
        self._dataset, schema = dataset, dataset.schema
        self._cider = SplitCider(dataset, "val")
        self._examples = [dataset[index] for index in self._cider.images]
        self._driver = DecodingDriver(
            [family.outline(config, schema)],
            schema,
            family.inputs(config, schema),
            devices,
            config.data.max_words,
            config.decode.batch_size,
        )

    def __call__(self, weights: Weights) -> Validation:
        tokens = self._driver.decode([weights], self._examples)
        captions = list(map(self._dataset.schema.vocabulary.decode, tokens.tolist()))
        shown = zip(self._cider.images[:_CAPTIONS_SHOWN], captions, strict=False)
        named = [f"{self._dataset.file_names[index]}: {caption}" for index, caption in shown]
        return Validation(self._cider.mean(captions), named)
