"""The settings of a SmolVLM and its adapters."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from ml_collections import ConfigDict

from caption_core.config import settings
from input_pipeline import Schema
from input_pipeline.encoders.placement import fastest_dtype
from input_pipeline.process import open_devices
from input_pipeline.text.facts import Facts, asked, named_in
from input_pipeline.text.subwords import Subwords
from vlm_jax.base import Base, base_of


@dataclasses.dataclass(frozen=True)
class VLMConfig:
    """What comes from the data, and then the `model.*` settings of docs/training.md."""

    base: Base
    vocabulary: Subwords
    feature_scale: float
    prompt: str = "Describe this image in one short sentence."
    lead_in: str = ""
    rank: int = 8
    adapt_prompt: bool = False
    dtype: Any = "float32"

    def __post_init__(self) -> None:
        settings.check_value("model.rank", self.rank, settings.between(0, 1024))

    @property
    def question(self) -> list[int]:
        """Where a batch has no cues."""
        return self.base.question(self.vocabulary, self.prompt, self.lead_in)


def defaults() -> ConfigDict:
    config = settings.base_config("vlm", settings.model_defaults(VLMConfig), {})
    config.matmul_precision = "bfloat16"
    config.data.update(max_words=None, buckets=1)
    config.decode.update(as_written=True, batch_size=32)
    return config


def cues(config: ConfigDict, schema: Schema, facts: Facts, prompt: str | None) -> list[int]:
    """The run's lead-in begins the answer to its own prompt, so another's goes without."""
    base, own = base_of(schema), prompt is None
    facts = {name: facts[name] for name in schema.facts.names if name in facts} | dict(facts)
    if prompt is None:
        text = asked(config.model.prompt, facts, [*schema.facts.names, *facts])
    else:
        text = asked(prompt, facts, named_in(prompt))
    vocabulary = base.vocabulary(schema.vocabulary.tokenizer)
    return base.question(vocabulary, text, config.model.lead_in * own)


def product_dtype(config: ConfigDict) -> Any:
    """That of the frozen products: the device's fastest, unless the config asks for another."""
    is_free = (config.dtype, config.matmul_precision) == ("float32", "bfloat16")
    return jnp.dtype(fastest_dtype(open_devices()[0]) if is_free else config.dtype)


def model_config(config: ConfigDict, schema: Schema) -> VLMConfig:
    base = base_of(schema)
    vocabulary, scale = base.vocabulary(schema.vocabulary.tokenizer), schema.feature_scale.factor
    chosen = settings.fields_in(config.model, VLMConfig)
    return VLMConfig(base, vocabulary, scale, dtype=product_dtype(config), **chosen)
