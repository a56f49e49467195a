"""What we add to both papers' models: facts, two aids for small data, and faster products."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.modeling.cues import CueEmbedding
from caption_core.modeling.dropout import Dropout
from caption_core.modeling.matmul import matmul
from caption_core.modeling.model import CaptionModel, Carry, Memory
from caption_core.modeling.standardising import Standardise
from caption_core.modeling.tied_output import Output
from caption_core.modeling.word_vectors import WordPrior, WordVectors
from input_pipeline import Batch, Schema
from input_pipeline.data.batch import CUES
from input_pipeline.photos.extractor import is_extracted


def word_prior_size(config: ConfigDict, schema: Schema) -> int:
    """`model.word_prior`, or 0 for features that no known encoder made."""
    return config.model.word_prior if is_extracted(schema.sources.get("features")) else 0


class Additions(CaptionModel):
    """Comes before a paper's model among a class's bases, so that all weights keep their names.

    That class calls `_add_weights` when it is built, reads a batch through `_standardised`, keeps
    `_gist` in its memory as `gist`, and passes its states through `_with_prior`.
    """

    output: nnx.Linear
    words: nnx.Embed
    _next_state: Callable[..., tuple[Array, Carry]]  # the paper's `step`, short of `output`

    def _add_weights(
        self, config: Any, linear: Callable[..., nnx.Linear], deviation: float, rngs: nnx.Rngs
    ) -> None:
        """`deviation` is that of a new word embedding."""
        settings.check_values(config, {"word_prior": settings.NOT_NEGATIVE}, "model.")
        features, width, size = config.feature_size, self.output.in_features, config.word_prior
        self.standardise = Standardise(features) if config.standardise_features else None
        self.prior = WordPrior(features, width, size, rngs) if size else None
        if size:
            self.output = linear(width + size, config.vocabulary_size)
        count = config.fact_count
        self.facts = CueEmbedding(count, self.words.features, deviation, rngs) if count else None

    def start_from_words(self, words: WordVectors) -> None:
        words.start_embedding(self.words)
        words.start_output(
            self.output, (self.prior.gate if self.prior else self.output).in_features
        )
        if self.prior:
            self.prior.start_from(words, self.output)

    def _standardised(self, batch: Batch) -> Float[Array, "B N F"]:
        return self.standardise(batch.features) if self.standardise else batch.features

    def _facts(self, batch: Batch, dropout: Dropout) -> tuple[Array, Array] | None:
        """[B, P, D] and its mask."""
        if self.facts and CUES in batch.extras:
            return self.facts(batch.extras[CUES], self.words, dropout)
        return None

    def _gist(self, batch: Batch) -> Float[Array, "B P"] | None:
        return self.prior.gist(self._standardised(batch)[:, 0]) if self.prior else None

    def _with_prior(self, memory: Memory, states: Array) -> Array:
        return self.prior(states, memory.gist) if self.prior else states

    def step(
        self, memory: Memory, carry: Carry, previous: Array, position: Array
    ) -> tuple[Array, Carry]:
        state, carry = self._next_state(memory, carry, previous, position)
        return self.output(self._with_prior(memory, state)).astype(jnp.float32), carry

    def readout(self, memory: Memory, states: Array) -> tuple[Output, Array]:
        if self.prior:
            return self.prior.narrowed(self.output, states, memory.gist)
        return self.output, states

    def faster(self) -> Self:
        model = nnx.clone(self)
        for _, layer in nnx.iter_graph(model):
            is_plain = isinstance(layer, nnx.Linear) and layer.dot_general is jax.lax.dot_general
            if is_plain and layer.precision is None and layer.preferred_element_type is None:
                layer.dot_general = _dot_general
        return model


def _dot_general(x: Array, kernel: Array, axes: Any, **options: Any) -> Array:
    """For `nnx.Linear`, which contracts the last axis of `x`."""
    return matmul(x, kernel)
