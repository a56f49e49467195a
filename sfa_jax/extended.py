"""The SFA that the recipes build: the paper's model, with our additions around it."""

from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.modeling.additions import Additions
from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.model import Memory
from input_pipeline import Batch, Schema
from sfa_jax import fast_unroll
from sfa_jax.attention import Items
from sfa_jax.config import ExtendedConfig, model_config
from sfa_jax.model import SFA, Encoding, Layers, make_linear


class ExtendedEncoding(Encoding):
    gist: Float[Array, "B P"] | None
    recorded_gates: Sequence[Array | None] = (None, None)  # each LSTM's, for captions just sampled


class ExtendedSFA(Additions, SFA):
    """SFA with the settings of `ExtendedConfig`. With all of them off, its results are SFA's."""

    config: ExtendedConfig
    _unrolls_fast = False

    def __init__(self, config: ExtendedConfig, *, rngs: nnx.Rngs) -> None:
        rules = {"region_length": settings.NOT_NEGATIVE, "scene_temperature": settings.POSITIVE}
        settings.check_values(config, rules, "model.")
        super().__init__(config, rngs=rngs)
        self._add_weights(config, make_linear(config, rngs), 1.0, rngs)

    def calibrate(self, batch: Batch) -> None:
        super().calibrate(self._tempered(batch))

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Encoding:
        features = jnp.asarray(self._standardised(batch), self.config.dtype)
        if length := self.config.region_length:  # a standardised feature's is √F
            features *= min(1.0, length / self.config.feature_size**0.5)
        memory = super().encode(self._tempered(batch)._replace(features=features), dropout)
        return ExtendedEncoding(**vars(memory), gist=self._gist(batch))

    def _semantic_items(self, batch: Batch, dropout: Dropout) -> Items | None:
        """Facts join the concepts. They are certain, so no probability scales them."""
        items, config = super()._semantic_items(batch, dropout), self.config
        if not self.facts:
            return items
        nothing = jnp.zeros((len(batch.features), 1, config.embedding_size))
        values, mask = self._facts(batch, dropout) or (nothing, nothing[..., 0] > 0)
        values = dropout(values * mask[..., None], config.dropout).astype(config.dtype)
        facts = self.semantic_attention.project(values, mask)
        return jax.tree.map(lambda *x: jnp.concatenate(x, axis=1), items, facts) if items else facts

    def _tempered(self, batch: Batch) -> Batch:
        """s^(1/τ), summing to 1. A peaked s makes the query nearly rank one; τ > 1 evens it."""
        if self.config.scene_temperature == 1 or self.config.scenes == "none":
            return batch
        peak = jnp.maximum(batch.scenes.max(axis=-1, keepdims=True), 1e-9)
        powers = (batch.scenes / peak) ** (1 / self.config.scene_temperature)
        return batch._replace(scenes=powers / jnp.maximum(powers.sum(axis=-1, keepdims=True), 1e-9))

    def _mean(self, values: Array, mask: Array) -> Array:
        counted = slice(1 if self.config.first_as_mean else None)
        return super()._mean(values[:, counted], mask[:, counted])

    def both_states(
        self, memory: Encoding, captions: Array, dropout: Dropout = NO_DROPOUT
    ) -> list[Array]:
        return [self._with_prior(memory, h) for h in super().both_states(memory, captions, dropout)]

    def faster(self) -> Self:
        model = super().faster()
        model._unrolls_fast = True
        return model

    def _unroll(self, memory: Memory, captions: Array, dropout: Dropout) -> list[Array]:
        if self._unrolls_fast:
            return fast_unroll.unroll(self, memory, captions, dropout, memory.recorded_gates)
        return super()._unroll(memory, captions, dropout)

    def record(self, carry: Layers) -> list[Array]:
        return [layer.gates for layer in carry]

    def with_records(self, memory: Encoding, records: Sequence[Array]) -> Encoding:
        return memory.replace(recorded_gates=records)


def build_model(config: ConfigDict, schema: Schema, rngs: nnx.Rngs) -> SFA:
    return ExtendedSFA(model_config(config, schema), rngs=rngs)
