"""SFA's settings. `defaults()` gives the paper's."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.modeling.additions import word_prior_size
from input_pipeline import Schema, UserError
from input_pipeline.data.batch import CONCEPTS_KEPT


@dataclasses.dataclass(frozen=True)
class SFAConfig:
    """The sizes of the data, and then the `model.*` settings of docs/training.md."""

    vocabulary_size: int
    feature_size: int
    concept_count: int = 0
    scene_count: int = 0
    hidden_size: int = 1000
    embedding_size: int = 1000
    attention_size: int = 512
    concepts: int = 20
    scenes: str = "factored"
    attended_scenes: int = 5
    mean_feature: bool = False
    project_regions: bool = False
    dropout: float = 0.5
    dtype: Any = "float32"
    unit_scenes: bool = True  # which needs no data to start well scaled

    def __post_init__(self) -> None:
        sizes = ["hidden_size", "embedding_size", "attention_size", "attended_scenes"]
        rules = {
            **dict.fromkeys(sizes, settings.POSITIVE),
            "concepts": settings.between(0, CONCEPTS_KEPT),
            "scenes": settings.one_of("factored", "attended", "none"),
            "dropout": settings.RATE,
        }
        settings.check_values(self, rules, "model.")
        if self.concepts and not self.concept_count:
            raise UserError("concept_count is 0. Give the data's count, or set concepts=0.")
        if self.scenes != "none" and not self.scene_count:
            raise UserError('scene_count is 0. Give the data\'s count, or set scenes="none".')

    @property
    def has_semantic_items(self) -> bool:
        """Whether there is a second attention, over concepts, scenes or both."""
        return self.concepts > 0 or self.scenes == "attended"

    @property
    def region_size(self) -> int:
        return self.hidden_size if self.project_regions else self.feature_size


@dataclasses.dataclass(frozen=True)
class ExtendedConfig(SFAConfig):
    """With the settings of our own additions, which only `ExtendedSFA` reads."""

    fact_count: int = 0
    scene_temperature: float = 1.0
    standardise_features: bool = False
    word_prior: int = 0
    first_as_mean: bool = False
    region_length: float = 0.0

    @property
    def has_semantic_items(self) -> bool:
        return super().has_semantic_items or self.fact_count > 0


def defaults() -> ConfigDict:
    loss = {"label_smoothing": 0.0, "first_head_weight": 0.3}
    config = settings.base_config("sfa", settings.model_defaults(ExtendedConfig), loss)
    config.model.unit_scenes = False
    config.data.max_words = 16
    config.decode.update(beam_size=2, length_penalty=0.0)
    config.xe.update(epochs=30, batch_size=20, learning_rate=5e-4, schedule="step")
    config.rl.update(epochs=30, batch_size=100, learning_rate=5e-5, samples=1, baseline="greedy")
    return config


def inputs(config: ConfigDict, schema: Schema) -> dict[str, str]:
    needed = {"features": ""}
    if config.model.concepts:
        needed["concepts"] = "model.concepts=0"
    if config.model.scenes != "none":
        needed["scenes"] = "model.scenes=none"
    return needed


def model_config(config: ConfigDict, schema: Schema) -> ExtendedConfig:
    chosen = settings.fields_in(config.model, ExtendedConfig)
    chosen["word_prior"] = word_prior_size(config, schema)
    return ExtendedConfig(
        vocabulary_size=schema.vocabulary.size,
        feature_size=schema.feature_size,
        concept_count=schema.count("concepts"),
        scene_count=schema.count("scenes"),
        fact_count=len(schema.facts.names),
        dtype=config.dtype,
        **chosen,
    )
