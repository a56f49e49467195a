"""Two LSTMs around the scene-factored attention module (§3.1)."""

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, cast

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.matmul import can_skip_rows, dot_general
from caption_core.modeling.model import CaptionModel, shift_right
from input_pipeline import Batch
from input_pipeline.text.vocabulary import PAD
from sfa_jax.attention import AdditiveAttention, FactoredQuery, Items, temper
from sfa_jax.config import SFAConfig
from sfa_jax.recurrence import Ledger, LSTMState, Real, already_known, lstm, open_ledger, product

Layers = tuple[LSTMState, LSTMState]
Gates = tuple[Array, Array]  # of both LSTMs, before their sigmoids and tanh


class Encoding(NamedTuple):
    regions: Items
    semantic: Items | None  # concepts, and scenes where those are attended to
    scenes: Float[Array, "B S"]
    mean_gates: Float[Array, "B 1 4*D"] | None  # the mean feature's part in the first LSTM
    known_gates: Gates | None = None  # [T, B, C, 4*D], of captions that were just sampled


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
        linear = functools.partial(
            nnx.Linear, kernel_init=init, dtype=config.dtype, dot_general=dot_general, rngs=rngs
        )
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

    def start(self, memory: Encoding, hypotheses: int, max_words: int) -> tuple[Layers, Gates]:
        zeros = jnp.zeros((len(memory.scenes), hypotheses, self.config.hidden_size))
        state = LSTMState(zeros.astype(self.config.dtype), zeros)
        gates = jnp.tile(zeros, 4)
        return (state, state), (gates, gates)

    def step(
        self,
        memory: Encoding,
        carry: tuple[Layers, Gates],
        previous: Int[Array, "B C"],
        position: Array,
    ) -> tuple[Float[Array, "B C V"], tuple[Layers, Gates]]:
        layers, gates = self._advance(memory, carry[0], self.first_from_word(self.words(previous)))
        return self.output(layers[1].hidden).astype(jnp.float32), (layers, gates)

    def record(self, carry: tuple[Layers, Gates]) -> Gates:
        return carry[1]

    def with_records(self, memory: Encoding, records: Gates) -> Encoding:
        return memory._replace(known_gates=records)

    def both_states(
        self,
        memory: Encoding,
        captions: Int[Array, "B C T"],
        dropout: Dropout = NO_DROPOUT,
        skip_padding: bool = False,
    ) -> tuple[Float[Array, "B C T D"], Float[Array, "B C T D"]]:
        """h¹ and h² under teacher forcing. With `skip_padding`, those at padding mean nothing."""
        config, real = self.config, None
        if skip_padding and can_skip_rows(self.first.kernel[...]):
            followed = jax.lax.cummax(captions, axis=2, reverse=True) != PAD
            real = jnp.moveaxis(followed, -1, 0)
        previous = jnp.moveaxis(shift_right(captions), -1, 0)
        kernels = [self._kernel(layer) for layer in (self.first_from_word, self.first, self.second)]
        of_words, *ledgers = (open_ledger(kernel, previous.shape, real) for kernel in kernels)
        words = dropout(self.words(previous), config.dropout).astype(config.dtype)
        word_gates = product(words, kernels[0], of_words, real)

        def advance(layers: Layers, inputs: tuple) -> tuple[Layers, list[Array]]:
            word_gates, *rest = inputs
            layers, _ = self._advance(
                memory, layers, word_gates + _bias(self.first_from_word), *rest
            )
            return layers, [layer.hidden for layer in layers]

        layers, _ = self.start(memory, *captions.shape[1:])
        _, states = jax.lax.scan(advance, layers, (word_gates, ledgers, real, memory.known_gates))
        first, second = (dropout(jnp.moveaxis(hidden, 0, 2), config.dropout) for hidden in states)
        return first, second

    def states(
        self, memory: Encoding, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> Float[Array, "B C T D"]:
        return self.both_states(memory, captions, dropout, memory.known_gates is not None)[1]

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

    def _kernel(self, layer: nnx.Linear) -> Array:
        return layer.kernel[...].astype(self.config.dtype)

    def _advance(
        self,
        memory: Encoding,
        layers: Layers,
        word_gates: Float[Array, "B C 4*D"],
        ledgers: Sequence[Ledger | None] = (None, None),
        real: Real = None,
        known: Gates | None = None,
    ) -> tuple[Layers, Gates]:
        first, second = layers

        def gates_of(index: int, layer: nnx.Linear, inputs: list[Array], rest: Array) -> Array:
            joined = jnp.concatenate(inputs, axis=-1)
            gates = product(joined, self._kernel(layer), ledgers[index], real) + rest
            gates = gates.astype(jnp.float32)
            return gates if known is None else already_known(gates, known[index])

        # Eq. 8 and 9: the previous word and the second LSTM's previous state.
        rest = word_gates if memory.mean_gates is None else word_gates + memory.mean_gates
        first_gates = gates_of(0, self.first, [second.hidden, first.hidden], rest)
        first = lstm(first_gates, first)
        # Eq. 11 and 12: what attention finds, and the first LSTM's state.
        inputs = [*self._attend(memory, first.hidden), first.hidden, second.hidden]
        second_gates = gates_of(1, self.second, inputs, _bias(self.second))
        return (first, lstm(second_gates, second)), (first_gates, second_gates)

    def _attend(self, memory: Encoding, hidden: Float[Array, "B C D"]) -> list[Array]:
        """Eq. 23: one query drives both attentions."""
        query = self._query(memory, hidden)
        contexts = [self.region_attention(memory.regions, query)]
        if memory.semantic is not None:
            contexts.append(self.semantic_attention(memory.semantic, query))
        return contexts


def _bias(layer: nnx.Linear) -> Array:
    return cast(nnx.Param, layer.bias)[...]
