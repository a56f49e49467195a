"""Two LSTMs around the scene-factored attention module (§3.1)."""

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, cast

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.matmul import dot_general
from caption_core.modeling.model import CaptionModel, shift_right
from caption_core.modeling.standardising import Standardise
from caption_core.modeling.tied_output import Output
from caption_core.modeling.word_vectors import WordPrior, WordVectors
from input_pipeline import Batch
from input_pipeline.text.vocabulary import PAD
from sfa_jax import fast_unroll
from sfa_jax.attention import AdditiveAttention, FactoredQuery, Items, temper
from sfa_jax.config import SFAConfig
from sfa_jax.recurrence import Affine, Layers, LSTMState, first_lstm, plain_affine, second_lstm


class Encoding(NamedTuple):
    """What the LSTMs read of an image."""

    regions: Items
    semantic: Items | None  # concepts, and scenes where those are attended to
    scenes: Float[Array, "B S"]
    mean_gates: Float[Array, "B 1 4*D"] | None  # the mean feature's part in the first LSTM
    recorded_gates: Sequence[Array] | None = None  # each LSTM's, for captions just sampled
    gist: Float[Array, "B P"] | None = None  # for the word prior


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
        init = nnx.initializers.variance_scaling(1.0, "fan_in", "uniform")
        linear = functools.partial(
            nnx.Linear, kernel_init=init, dtype=config.dtype, dot_general=dot_general, rngs=rngs
        )
        table = functools.partial(
            nnx.Embed, features=embedding, embedding_init=nnx.initializers.normal(1.0), rngs=rngs
        )

        self.words = table(config.vocabulary_size)
        self.standardise = Standardise(config.feature_size) if config.standardise_features else None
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
        prior = config.word_prior
        self.output = linear(hidden + prior, config.vocabulary_size)  # W_y, of Eq. 10 and Eq. 13
        self.prior = WordPrior(config.feature_size, hidden, prior, rngs) if prior else None

    def calibrate(self, batch: Batch) -> None:
        if self.config.scenes == "factored" and not self.config.unit_scenes:
            scenes = temper(batch.scenes[batch.image_mask], self.config.scene_temperature)
            self.factored_query.calibrate(scenes)

    def start_from_words(self, words: WordVectors) -> None:
        words.start_embedding(self.words)
        words.start_output(self.output, self.config.hidden_size)
        if self.prior:
            self.prior.start_from(words, self.output)

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Encoding:
        config = self.config
        features = self.standardise(batch.features) if self.standardise else batch.features
        values = jnp.asarray(features, config.dtype) * config.region_gain
        if config.project_regions:
            values = dropout(jax.nn.relu(self.regions(values)), config.dropout)
        mean_gates = None
        if config.mean_feature:
            mask = batch.region_mask[..., None]
            if config.first_as_mean:
                mask = mask & (jnp.arange(mask.shape[1])[:, None] == 0)
            total = jnp.where(mask, values, 0).sum(axis=1, dtype=jnp.float32)
            mean_gates = self.first_from_mean(total / jnp.maximum(mask.sum(axis=1), 1))[:, None]
        scenes = batch.scenes
        if config.scenes != "none":
            scenes = temper(scenes, config.scene_temperature)
        regions = self.region_attention.project(values, batch.region_mask)
        semantic = self._semantic_items(batch, scenes, dropout)
        gist = self.prior.gist(features[:, 0]) if self.prior else None
        return Encoding(regions, semantic, scenes, mean_gates, gist=gist)

    def _semantic_items(self, batch: Batch, scenes: Array, dropout: Dropout) -> Items | None:
        """Each item is a learned embedding, scaled by its probability."""
        config, parts = self.config, []
        if config.concepts:
            best = slice(config.concepts)
            scores = batch.concept_scores[:, best, None]
            parts.append(scores * self.concepts(batch.concepts[:, best]))
        if config.scenes == "attended":
            scores, indices = jax.lax.top_k(scenes, min(config.attended_scenes, config.scene_count))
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
        word_gates = self.first_from_word(self.words(previous))
        affines = [plain_affine(layer.kernel[...]) for layer in (self.first, self.second)]
        layers = self._advance(memory, carry, word_gates, affines)
        return self._word_logits(self._with_prior(layers.second.hidden, memory)), layers

    def _advance(
        self,
        memory: Encoding,
        previous: Layers,
        word_gates: Float[Array, "B C 4*D"],
        affines: Sequence[Affine],
    ) -> Layers:
        """Read one word: the first LSTM, attention, and then the second LSTM."""
        if memory.mean_gates is not None:  # Up-Down's addition to Eq. 8
            word_gates += memory.mean_gates
        first = first_lstm(word_gates, previous, affines[0])  # Eq. 8 and 9
        attended = self._attend(memory, first.hidden)  # Eq. 15 to 23
        second = second_lstm(attended, first, previous, _bias(self.second), affines[1])  # 11, 12
        return Layers(first, second)

    def _word_logits(self, hidden: Float[Array, "B C D"]) -> Float[Array, "B C V"]:
        """W_y h, whose softmax is p¹ for h¹ (Eq. 10), and p² for h² (Eq. 13).

        In training, `cross_entropy` applies the same layer to both, and never holds the logits.
        """
        return self.output(hidden).astype(jnp.float32)

    def _with_prior(self, hidden: Array, memory: Encoding) -> Array:
        return self.prior(hidden, memory.gist) if self.prior else hidden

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
        self,
        memory: Encoding,
        captions: Int[Array, "B C T"],
        dropout: Dropout = NO_DROPOUT,
        skip_padding: bool = False,
    ) -> tuple[Float[Array, "B C T D"], Float[Array, "B C T D"]]:
        """h¹ and h² under teacher forcing. With `skip_padding`, those at padding mean nothing."""
        config = self.config
        previous = jnp.moveaxis(shift_right(captions), -1, 0)
        not_ended = jnp.moveaxis(jax.lax.cummax(captions, axis=2, reverse=True) != PAD, -1, 0)
        states = fast_unroll.unroll(
            functools.partial(self._advance, memory),
            start=self.start(memory, *captions.shape[1:]),
            words=dropout(self.words(previous), config.dropout).astype(config.dtype),
            word_kernel=self.first_from_word.kernel[...],
            word_bias=_bias(self.first_from_word),
            kernels=[self.first.kernel[...], self.second.kernel[...]],
            row_mask=not_ended if skip_padding else None,
            recorded_gates=memory.recorded_gates,
        )
        first, second = (dropout(jnp.moveaxis(hidden, 0, 2), config.dropout) for hidden in states)
        return self._with_prior(first, memory), self._with_prior(second, memory)

    def states(
        self, memory: Encoding, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> Float[Array, "B C T D"]:
        return self.both_states(memory, captions, dropout, memory.recorded_gates is not None)[1]

    def readout(self, memory: Encoding, states: Float[Array, "B C T D"]) -> tuple[Output, Array]:
        if self.prior and type(self) is SFA:  # a subclass may change what the prior appends
            return self.prior.narrowed(self.output, states, memory.gist)
        return self.output, states

    def record(self, carry: Layers) -> list[Array | None]:
        return [layer.gates for layer in carry]

    def with_records(self, memory: Encoding, records: Sequence[Array]) -> Encoding:
        return memory._replace(recorded_gates=records)

    def word_attention(
        self, memory: Encoding, captions: Int[Array, "B C T"]
    ) -> tuple[Float[Array, "B C T N"], Float[Array, "B C T K"] | None]:
        """Where each token's prediction looks: among regions, and among concepts and scenes."""
        hidden = self.both_states(memory, captions)[0][..., : self.config.hidden_size]
        query = self._query(memory, hidden.reshape(len(hidden), -1, hidden.shape[-1]))
        regions = self.region_attention.weights(memory.regions, query).reshape(*captions.shape, -1)
        if memory.semantic is None:
            return regions, None
        semantic = self.semantic_attention.weights(memory.semantic, query)
        return regions, semantic.reshape(*captions.shape, -1)


def _bias(layer: nnx.Linear) -> Array:
    return cast(nnx.Param, layer.bias)[...]
