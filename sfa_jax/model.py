"""Two LSTMs around the scene-factored attention module (§3.1)."""

import functools
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, cast

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from caption_core.dropout import NO_DROPOUT, Dropout
from caption_core.model import CaptionModel, shift_right
from input_pipeline import Batch
from sfa_jax.attention import AdditiveAttention, FactoredQuery, Items, temper
from sfa_jax.config import SFAConfig
from sfa_jax.recurrence import Ledger, LSTMState, lstm, open_ledger, product

Layers = tuple[LSTMState, LSTMState]


class Encoding(NamedTuple):
    regions: Items
    semantic: Items | None  # concepts, and scenes where those are attended to
    scenes: Float[Array, "B S"]
    mean_gates: Float[Array, "B 1 4*D"] | None  # the mean feature's part in the first LSTM


class SFA(CaptionModel):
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
        init = nnx.initializers.variance_scaling(1.0, "fan_in", "uniform")
        linear = functools.partial(nnx.Linear, kernel_init=init, dtype=config.dtype, rngs=rngs)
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
        self.output = linear(hidden, config.vocabulary_size)  # W_y, of both Eq. 10 and Eq. 13

    def calibrate(self, batch: Batch) -> None:
        if self.config.scenes == "factored":
            scenes = temper(batch.scenes[batch.image_mask], self.config.scene_temperature)
            self.factored_query.calibrate(scenes)

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Encoding:
        config = self.config
        values = jnp.asarray(batch.features, config.dtype)
        if config.project_regions:
            values = dropout(jax.nn.relu(self.regions(values)), config.dropout)
        mean_gates = None
        if config.mean_feature:
            real = batch.region_mask[..., None]
            total = jnp.where(real, values, 0).sum(axis=1, dtype=jnp.float32)
            mean_gates = self.first_from_mean(total / jnp.maximum(real.sum(axis=1), 1))[:, None]
        scenes = batch.scenes
        if config.scenes != "none":
            scenes = temper(scenes, config.scene_temperature)
        regions = self.region_attention.project(values, batch.region_mask)
        return Encoding(regions, self._semantic_items(batch, scenes, dropout), scenes, mean_gates)

    def _semantic_items(self, batch: Batch, scenes: Array, dropout: Dropout) -> Items | None:
        """Each item is a learned embedding, scaled by its probability."""
        config, parts = self.config, []
        if config.concepts:
            best = slice(config.concepts)
            scores = batch.concept_scores[:, best, None]
            parts.append(scores * self.concepts(batch.concepts[:, best]))
        if config.scenes == "attended":
            scores, which = jax.lax.top_k(scenes, min(config.attended_scenes, config.scene_count))
            parts.append(scores[..., None] * self.scenes(which))
        if not parts:
            return None
        values = dropout(jnp.concatenate(parts, axis=1).astype(config.dtype), config.dropout)
        return self.semantic_attention.project(values, jnp.ones(values.shape[:2], bool))

    def start(self, memory: Encoding, hypotheses: int, max_words: int) -> Layers:
        zeros = jnp.zeros((len(memory.scenes), hypotheses, self.config.hidden_size))
        state = LSTMState(zeros.astype(self.config.dtype), zeros)
        return state, state

    def step(
        self, memory: Encoding, carry: Layers, previous: Int[Array, "B C"], position: Array
    ) -> tuple[Float[Array, "B C V"], Layers]:
        carry = self._advance(memory, carry, self.first_from_word(self.words(previous)))
        return self.output(carry[1].hidden).astype(jnp.float32), carry

    def both_states(
        self, memory: Encoding, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> tuple[Float[Array, "B C T D"], Float[Array, "B C T D"]]:
        """h¹ and h² under teacher forcing."""
        rate = self.config.dropout
        previous = jnp.moveaxis(shift_right(captions), -1, 0)
        word_gates = self.first_from_word(dropout(self.words(previous), rate))
        ledgers = [open_ledger(kernel, previous.shape) for kernel in self._kernels()]

        def advance(carry: Layers, inputs: tuple) -> tuple[Layers, list[Array]]:
            carry = self._advance(memory, carry, *inputs)
            return carry, [layer.hidden for layer in carry]

        carry = self.start(memory, *captions.shape[1:])
        _, states = jax.lax.scan(advance, carry, (word_gates, *ledgers))
        first, second = (dropout(jnp.moveaxis(hidden, 0, 2), rate) for hidden in states)
        return first, second

    def states(
        self, memory: Encoding, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> Float[Array, "B C T D"]:
        return self.both_states(memory, captions, dropout)[1]

    def word_attention(
        self, memory: Encoding, captions: Int[Array, "B C T"]
    ) -> tuple[Float[Array, "B C T N"], Float[Array, "B C T K"] | None]:
        """Where each token's prediction looks: among regions, and among concepts and scenes."""
        hidden = self.both_states(memory, captions)[0]
        query = self._query(memory, hidden.reshape(len(hidden), -1, hidden.shape[-1]))
        regions = self.region_attention.weights(memory.regions, query).reshape(*captions.shape, -1)
        if memory.semantic is None:
            return regions, None
        semantic = self.semantic_attention.weights(memory.semantic, query)
        return regions, semantic.reshape(*captions.shape, -1)

    def _query(self, memory: Encoding, hidden: Float[Array, "B C D"]) -> Float[Array, "B C A"]:
        if self.config.scenes == "factored":
            return self.factored_query(hidden, memory.scenes)
        return self.query(hidden)

    def _kernels(self) -> list[Array]:
        return [layer.kernel[...].astype(self.config.dtype) for layer in (self.first, self.second)]

    def _advance(
        self,
        memory: Encoding,
        carry: Layers,
        word_gates: Float[Array, "B C 4*D"],
        first_ledger: Ledger | None = None,
        second_ledger: Ledger | None = None,
    ) -> Layers:
        (first, second), (first_kernel, second_kernel) = carry, self._kernels()
        # Eq. 8 and 9: the previous word and the second LSTM's previous state.
        inputs = jnp.concatenate([second.hidden, first.hidden], axis=-1)
        gates = word_gates + product(inputs, first_kernel, first_ledger)
        first = lstm(gates if memory.mean_gates is None else gates + memory.mean_gates, first)
        # Eq. 11 and 12: what attention finds, and the first LSTM's state.
        contexts = self._attend(memory, first.hidden)
        inputs = jnp.concatenate([*contexts, first.hidden, second.hidden], axis=-1)
        bias = cast(nnx.Param, self.second.bias)[...]
        return first, lstm(product(inputs, second_kernel, second_ledger) + bias, second)

    def _attend(self, memory: Encoding, hidden: Float[Array, "B C D"]) -> list[Array]:
        """Eq. 23: one query drives both attentions."""
        query = self._query(memory, hidden)
        contexts = [self.region_attention(memory.regions, query)]
        if memory.semantic is not None:
            contexts.append(self.semantic_attention(memory.semantic, query))
        return contexts
