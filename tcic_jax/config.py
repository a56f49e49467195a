"""TCIC's settings. The defaults are the paper's text."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.modeling.additions import word_prior_size
from input_pipeline import Schema, UserError


@dataclasses.dataclass(frozen=True)
class TCICConfig:
    """The sizes of the data, and then the `model.*` settings of docs/training.md."""

    vocabulary_size: int
    feature_size: int
    predicate_count: int = 0  # 0 leaves relation nodes out
    label_count: int = 0  # 0 leaves label embeddings out
    width: int = 1024
    feed_forward: int = 2048
    heads: int = 8
    encoder_layers: int = 3
    decoder_layers: int = 1
    themes: int = 16
    group_embeddings: bool = True
    graph_mask: str = "subject"
    dropout: float = 0.3
    attention_dropout: float = 0.1
    activation_dropout: float = 0.1
    dtype: Any = "float32"

    def __post_init__(self) -> None:
        sizes = ["width", "feed_forward", "heads", "encoder_layers", "decoder_layers"]
        rules = {
            **dict.fromkeys(sizes, settings.POSITIVE),
            **dict.fromkeys(["dropout", "attention_dropout", "activation_dropout"], settings.RATE),
            "themes": settings.NOT_NEGATIVE,
            "graph_mask": settings.one_of("subject", "incident"),
        }
        settings.check_values(self, rules, "model.")
        if self.width % self.heads or self.width % 2:
            raise UserError(
                f"model.width is {self.width}. Make it even, and a multiple of model.heads "
                f"({self.heads})."
            )

    def inner_rate(self, rate: float) -> float:
        """`dropout=0` turns the other kinds off too."""
        return rate if self.dropout else 0.0


@dataclasses.dataclass(frozen=True)
class ExtendedConfig(TCICConfig):
    """With the settings of our own additions, which only `ExtendedTCIC` reads."""

    fact_count: int = 0
    relation_ends: bool = False
    standardise_features: bool = False
    balance_themes: bool = False
    word_prior: int = 0


def defaults() -> ConfigDict:
    model = settings.model_defaults(ExtendedConfig) | {"relations": True, "label_embeddings": "off"}
    loss = {
        "label_smoothing": 0.2,
        "reconstruction_weight": 0.5,
        "alignment_weight": 10.0,
        "encoded_captions": 0,
    }
    config = settings.base_config("tcic", model, loss)
    config.data.max_words = 24
    config.decode.update(beam_size=3, length_penalty=0.1)
    adam = {"schedule": "linear", "warmup": 0.1, "epsilon": 1e-6, "weight_decay": 1e-6}
    config.xe.update(adam, epochs=16, batch_size=184, learning_rate=1e-3)
    config.rl.update(adam, epochs=40, batch_size=112, learning_rate=8e-5)
    return config


def inputs(config: ConfigDict, schema: Schema) -> dict[str, str]:
    labels = config.model.label_embeddings
    settings.check_values(config, {"model.label_embeddings": settings.one_of("off", "on", "auto")})
    needed = {"features": "", "boxes": ""}
    if config.model.relations:
        needed["relations"] = "model.relations=false"
    if labels == "on" or (labels == "auto" and "labels" in schema.sources):
        needed["labels"] = "model.label_embeddings=off"
    return needed


def model_config(config: ConfigDict, schema: Schema) -> ExtendedConfig:
    if not config.model.themes and (
        config.loss.reconstruction_weight or config.loss.alignment_weight
    ):
        raise UserError(
            "model.themes is 0, but reconstruction and alignment work through the themes. "
            "Set loss.reconstruction_weight and loss.alignment_weight to 0 as well."
        )
    needed = inputs(config, schema)
    chosen = {name: config.model[name] for name in settings.model_defaults(ExtendedConfig)}
    chosen["word_prior"] = word_prior_size(config, schema)
    return ExtendedConfig(
        vocabulary_size=schema.vocabulary.size,
        feature_size=schema.feature_size,
        predicate_count=schema.count("relations") if "relations" in needed else 0,
        label_count=schema.count("labels") if "labels" in needed else 0,
        fact_count=len(schema.facts.names),
        dtype=config.dtype,
        **chosen,
    )
