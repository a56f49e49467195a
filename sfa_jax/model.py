"""Two LSTMs around the scene-factored attention module (§3.1)."""

import functools
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.model import CaptionModel, shift_right
from input_pipeline import Batch
from sfa_jax.attention import AdditiveAttention, FactoredQuery, Items
from sfa_jax.config import SFAConfig


class Encoding(struct.PyTreeNode):
    """What the LSTMs read of an image."""

    regions: Items
    semantic: Items | None  # concepts, and scenes where those are attended to
    scenes: Float[Array, "B S"]
    mean_gates: Float[Array, "B 1 4*D"] | None  # the mean feature's part in the first LSTM


class LSTMState(NamedTuple):
    hidden: Float[Array, "B C D"]  # h
    cell: Float[Array, "B C D"]  # m, in float32
    gates: Float[Array, "B C 4*D"]  # what gave them, before the sigmoids


class Layers(NamedTuple):
    first: LSTMState
    second: LSTMState


def lstm(gates: Float[Array, "B C 4*D"], state: LSTMState) -> LSTMState:
    """Eq. 2 to 7, where `gates` is W x + U h + b for all four of them."""
    gates = gates.astype(jnp.float32)
    input_gate, forget_gate, output_gate, candidate = jnp.split(gates, 4, axis=-1)
    cell = jax.nn.sigmoid(forget_gate) * state.cell
    cell += jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
    hidden = jax.nn.sigmoid(output_gate) * jnp.tanh(cell)
    return LSTMState(hidden.astype(state.hidden.dtype), cell, gates)


def make_linear(config: SFAConfig, rngs: nnx.Rngs) -> Callable[..., nnx.Linear]:
    init = nnx.initializers.variance_scaling(1.0, "fan_in", "uniform")
    return functools.partial(nnx.Linear, kernel_init=init, dtype=config.dtype, rngs=rngs)


class SFA(CaptionModel):
    """Shen et al.'s captioner. `_advance` is one word, and names the equations of each part.

    Args:
      config: The sizes and switches.
      rngs: Draws the first weights.
    """

    output: nnx.Linear
    named_axes: ClassVar[Mapping[str, tuple[str, int]]] = {
        "words.embedding": ("words", 0),
        "output.kernel": ("words", 1),
        "output.bias": ("words", 0),
        "concepts.embedding": ("concepts", 0),
        "scenes.embedding": ("scenes", 0),
        "factored_query.to_scenes.kernel": ("scenes", 1),
        "factored_query.from_scenes.kernel": ("scenes", 0),
    }

    def __init__(self, config: SFAConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        hidden, embedding = config.hidden_size, config.embedding_size
        linear = make_linear(config, rngs)
        table = functools.partial(
            nnx.Embed, features=embedding, embedding_init=nnx.initializers.normal(1.0), rngs=rngs
        )

        self.words = table(config.vocabulary_size)
        if config.project_regions:
            self.regions = linear(config.feature_size, hidden)
        if config.concepts:
            self.concepts = table(config.concept_count)
        if config.scenes == "attended":
            self.scenes = table(config.scene_count)

        if config.scenes == "factored":
            self.factored_query = FactoredQuery(config, rngs)
        else:
            self.query = linear(hidden, config.attention_size, use_bias=False)
        self.region_attention = AdditiveAttention(config.region_size, config, rngs)
        context = config.region_size
        if config.has_semantic_items:
            self.semantic_attention = AdditiveAttention(embedding, config, rngs)
            context += embedding

        # The first LSTM's matrix is split by input, so that only the last part is in the loop.
        self.first_from_word = linear(embedding, 4 * hidden)
        if config.mean_feature:
            self.first_from_mean = linear(config.region_size, 4 * hidden, use_bias=False)
        self.first = linear(2 * hidden, 4 * hidden, use_bias=False)
        self.second = linear(context + 2 * hidden, 4 * hidden)
        self.output = linear(hidden, config.vocabulary_size)  # W_y, of Eq. 10 and Eq. 13

    def calibrate(self, batch: Batch) -> None:
        if self.config.scenes == "factored" and not self.config.unit_scenes:
            self.factored_query.calibrate(batch.scenes[batch.image_mask])

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Encoding:
        config = self.config
        values = jnp.asarray(batch.features, config.dtype)
        if config.project_regions:
            values = dropout(jax.nn.relu(self.regions(values)), config.dropout)
        mean_gates = None
        if config.mean_feature:
            mean_gates = self.first_from_mean(self._mean(values, batch.region_mask))[:, None]
        regions = self.region_attention.project(values, batch.region_mask)
        return Encoding(regions, self._semantic_items(batch, dropout), batch.scenes, mean_gates)

    def _mean(self, values: Float[Array, "B N D"], mask: Bool[Array, "B N"]) -> Float[Array, "B D"]:
        total = jnp.where(mask[..., None], values, 0).sum(axis=1, dtype=jnp.float32)
        return total / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)

    def _semantic_items(self, batch: Batch, dropout: Dropout) -> Items | None:
        """Each item is a learned embedding, scaled by its probability."""
        config, parts = self.config, []
        if config.concepts:
            best = slice(config.concepts)
            scores = batch.concept_scores[:, best, None]
            parts.append(scores * self.concepts(batch.concepts[:, best]))
        if config.scenes == "attended":
            count = min(config.attended_scenes, config.scene_count)
            scores, indices = jax.lax.top_k(batch.scenes, count)
            parts.append(scores[..., None] * self.scenes(indices))
        if not parts:
            return None
        values = dropout(jnp.concatenate(parts, axis=1).astype(config.dtype), config.dropout)
        return self.semantic_attention.project(values, jnp.ones(values.shape[:2], bool))

    def start(self, memory: Encoding, hypotheses: int, max_words: int) -> Layers:
        zeros = jnp.zeros((len(memory.scenes), hypotheses, self.config.hidden_size))
        state = LSTMState(zeros.astype(self.config.dtype), zeros, jnp.tile(zeros, 4))
        return Layers(state, state)

    def step(
        self, memory: Encoding, carry: Layers, previous: Int[Array, "B C"], position: Array
    ) -> tuple[Float[Array, "B C V"], Layers]:
        """W_y h², whose softmax is p² (Eq. 13)."""
        hidden, carry = self._next_state(memory, carry, previous, position)
        return self.output(hidden).astype(jnp.float32), carry

    def _next_state(
        self, memory: Encoding, carry: Layers, previous: Int[Array, "B C"], position: Array
    ) -> tuple[Float[Array, "B C D"], Layers]:
        layers = self._advance(memory, carry, self._word_gates(memory, previous, NO_DROPOUT))
        return layers.second.hidden, layers

    def _word_gates(
        self, memory: Encoding, words: Int[Array, "*T B C"], dropout: Dropout
    ) -> Float[Array, "*T B C 4*D"]:
        """The part of the first LSTM's gates that needs no state: that of W_e z, in Eq. 8."""
        gates = self.first_from_word(dropout(self.words(words), self.config.dropout))
        return gates if memory.mean_gates is None else gates + memory.mean_gates  # Up-Down's

    def _advance(self, memory: Encoding, previous: Layers, word_gates: Array) -> Layers:
        """Read one word: the first LSTM, attention, and then the second LSTM."""
        # Eq. 8 and 9: h¹ = LSTM([W_e z, h²], h¹)
        inputs = jnp.concatenate([previous.second.hidden, previous.first.hidden], axis=-1)
        first = lstm(self.first(inputs) + word_gates, previous.first)
        # Eq. 11 and 12: h² = LSTM([v̂, h¹], h²)
        attended = self._attend(memory, first.hidden)
        inputs = jnp.concatenate([*attended, first.hidden, previous.second.hidden], axis=-1)
        return Layers(first, lstm(self.second(inputs), previous.second))

    def _attend(self, memory: Encoding, hidden: Float[Array, "B C D"]) -> list[Array]:
        """Eq. 23: the parts of v̂ = [v̂_conv, v̂_obj]. One query drives both attentions."""
        query = self._query(memory, hidden)
        attended = [self.region_attention(memory.regions, query)]
        if memory.semantic is not None:
            attended.append(self.semantic_attention(memory.semantic, query))
        return attended

    def _query(self, memory: Encoding, hidden: Float[Array, "B C D"]) -> Float[Array, "B C A"]:
        """W_h h¹, where W_h is factored through the scene (Eq. 16), or else a plain matrix."""
        if self.config.scenes == "factored":
            return self.factored_query(hidden, memory.scenes)
        return self.query(hidden)

    def both_states(
        self, memory: Encoding, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> list[Float[Array, "B C T D"]]:
        """h¹ and h² under teacher forcing, from which `output` gives p¹ and p² (Eq. 10 and 13)."""
        states = self._unroll(memory, captions, dropout)
        return [dropout(jnp.moveaxis(hidden, 0, 2), self.config.dropout) for hidden in states]

    def _unroll(
        self, memory: Encoding, captions: Int[Array, "B C T"], dropout: Dropout
    ) -> list[Float[Array, "T B C D"]]:
        def read_word(layers: Layers, word_gates: Array) -> tuple[Layers, list[Array]]:
            layers = self._advance(memory, layers, word_gates)
            return layers, [layer.hidden for layer in layers]

        word_gates = self._word_gates(memory, jnp.moveaxis(shift_right(captions), 2, 0), dropout)
        return jax.lax.scan(read_word, self.start(memory, *captions.shape[1:]), word_gates)[1]

    def states(
        self, memory: Encoding, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> Float[Array, "B C T D"]:
        return self.both_states(memory, captions, dropout)[1]

    def word_attention(
        self, memory: Encoding, captions: Int[Array, "B C T"]
    ) -> tuple[Float[Array, "B C T N"], Float[Array, "B C T K"] | None]:
        """Where each token's prediction looks: among regions, and among concepts and scenes."""
        hidden = jnp.moveaxis(self._unroll(memory, captions, NO_DROPOUT)[0], 0, 2)
        query = self._query(memory, hidden.reshape(len(hidden), -1, hidden.shape[-1]))
        regions = self.region_attention.weights(memory.regions, query).reshape(*captions.shape, -1)
        if memory.semantic is None:
            return regions, None
        semantic = self.semantic_attention.weights(memory.semantic, query)
        return regions, semantic.reshape(*captions.shape, -1)
