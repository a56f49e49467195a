"""The operations that a task's matrix products need, from shapes. Padding needs none."""

from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from benchmarks.speed.work import BEAM_SIZE, MAX_WORDS, SAMPLES
from input_pipeline import Batch
from sfa_jax import SFA, SFAConfig
from tcic_jax import TCICConfig


class _Products(NamedTuple):
    """Multiply-adds of one forward pass."""

    on_features: float  # the features need no gradient
    others: float


def needed_flops(task: str, model: Any, config: ConfigDict, batch: Batch) -> float:
    """Forward for beam search; forward and backward, once each, for a step."""
    lengths = (batch.captions != 0).sum(axis=-1).ravel()
    if task != "xe":
        lengths = np.full(len(batch.rows) * (SAMPLES if task == "rl" else BEAM_SIZE), MAX_WORDS)
    count = _of_sfa if isinstance(model, SFA) else _of_tcic
    products = count(model.config, config.loss if task == "xe" else None, batch, lengths)
    if task == "beam":
        return 2.0 * sum(products)
    return 2.0 * (2 * products.on_features + 3 * products.others)


def _of_tcic(model: TCICConfig, loss: Any, batch: Batch, lengths: np.ndarray) -> _Products:
    width, themes, tokens = model.width, model.themes, lengths.sum()
    feed_forward = 2 * width * model.feed_forward

    def encoder_layer(queries: Any, keys: Any) -> float:
        each = queries * (2 * width**2 + 2 * keys * width + feed_forward) + keys * 2 * width**2
        return float(each.sum())

    def decoder(memories: int, nodes: float) -> float:
        layer = tokens * (6 * width**2 + 2 * nodes * width + feed_forward)
        layer += (lengths * (lengths + 1) * width).sum() + memories * nodes * 2 * width**2
        return model.decoder_layers * layer + tokens * width * model.vocabulary_size

    regions = batch.region_mask.sum(axis=1)
    nodes = themes + regions + batch.relation_mask.sum(axis=1) * bool(model.predicate_count)
    total = model.encoder_layers * encoder_layer(nodes, nodes) + decoder(len(nodes), nodes.mean())
    if loss and (loss.reconstruction_weight or loss.alignment_weight):
        read = themes + lengths - 1
        total += (model.encoder_layers - 1) * encoder_layer(read, read)
        total += encoder_layer(themes, read)
    if loss and loss.reconstruction_weight:
        total += decoder(len(lengths), themes)
    return _Products(float(regions.sum() * (model.feature_size + 5) * width), float(total))


def _of_sfa(model: SFAConfig, loss: Any, batch: Batch, lengths: np.ndarray) -> _Products:
    hidden, attention, embedding = model.hidden_size, model.attention_size, model.embedding_size
    images, regions = len(batch.rows), batch.region_mask.sum()
    items = model.concepts + model.attended_scenes * (model.scenes == "attended")

    keys = regions * model.region_size * attention
    keys += images * model.mean_feature * model.region_size * 4 * hidden
    projection = regions * model.feature_size * hidden
    first, second = (projection, keys) if model.project_regions else (keys, 0)

    each_token = (embedding + 4 * hidden + model.region_size + embedding * bool(items)) * 4 * hidden
    factored = model.scenes == "factored"
    each_token += (hidden + attention) * model.scene_count if factored else hidden * attention
    each_token += regions / images * model.region_size + items * embedding
    each_token += hidden * model.vocabulary_size * (2 if loss and loss.first_head_weight else 1)
    total = second + images * items * embedding * attention + lengths.sum() * each_token
    return _Products(float(first), float(total))
