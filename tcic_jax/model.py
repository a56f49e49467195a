"""The Transformer with Theme Nodes: one encoder in two settings, and one decoder for both."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx, struct
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.model import CaptionModel, shift_right
from input_pipeline import Batch
from input_pipeline.text.vocabulary import END, PAD
from tcic_jax import layers
from tcic_jax.config import TCICConfig
from tcic_jax.graph_mask import graph_mask
from tcic_jax.layers import AttentionBlock, KeysAndValues, MakeAttention

Caches = list[KeysAndValues]  # of the words so far, for each decoder layer


class Encoding(struct.PyTreeNode):
    """What the decoder may attend to (Eq. 12)."""

    nodes: Float[Array, "B M D"]  # themes first
    mask: Bool[Array, "B M"]
    projected: list[KeysAndValues]  # for each decoder layer


class EncoderInput(NamedTuple):
    nodes: Float[Array, "B M D"]  # themes first
    attention_mask: Bool[Array, "B #M M"]  # True where a node (row) may see another (column)
    node_mask: Bool[Array, "B M"]  # False on padding


class TCIC(CaptionModel):
    """Fan et al.'s captioner. Each method names the equations that it holds.

    Args:
      config: The sizes and switches.
      rngs: Draws the first weights.
      encoder_attention: Builds each encoder layer's attention, from `(config, rngs)`. Pass a
        subclass of `AttentionBlock` to change it.
      decoder_attention: The same for the decoder's attention to the words so far.
      cross_attention: The same for the decoder's attention to the encoder's nodes.
    """

    output: nnx.Linear
    named_axes: ClassVar[Mapping[str, tuple[str, int]]] = {
        "words.embedding": ("words", 0),
        "output.kernel": ("words", 1),
        "output.bias": ("words", 0),
        "labels.embedding": ("labels", 0),
        "predicates.embedding": ("relations", 0),
    }

    def __init__(
        self,
        config: TCICConfig,
        *,
        rngs: nnx.Rngs,
        encoder_attention: MakeAttention = AttentionBlock,
        decoder_attention: MakeAttention = AttentionBlock,
        cross_attention: MakeAttention = AttentionBlock,
    ) -> None:
        self.config = config
        width = config.width
        init = nnx.initializers.normal(width**-0.5)

        def table(size: int) -> nnx.Embed:
            return nnx.Embed(size, width, embedding_init=init, rngs=rngs)

        self.words = table(config.vocabulary_size)
        self.objects = layers.linear(config.feature_size + 5, width, config, rngs)
        groups = ["object"]
        if config.label_count:
            self.labels = table(config.label_count)
        if config.themes:
            self.themes = table(config.themes)
            groups += ["theme", "word"]
        if config.predicate_count:
            self.predicates = table(config.predicate_count)
            groups += ["relation"]
        if config.group_embeddings:
            self.groups = nnx.Dict({g: nnx.Param(init(rngs.params(), (width,))) for g in groups})

        self.encoder_norm = layers.layer_norm(config, rngs)
        self.encoder = nnx.List(
            [
                layers.EncoderLayer(config, rngs, encoder_attention)
                for _ in range(config.encoder_layers)
            ]
        )
        self.decoder_norm = layers.layer_norm(config, rngs)
        self.decoder = nnx.List(
            [
                layers.DecoderLayer(config, rngs, decoder_attention, cross_attention)
                for _ in range(config.decoder_layers)
            ]
        )
        self.output = layers.linear(width, config.vocabulary_size, config, rngs)  # Eq. 13

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Encoding:
        """TTN-V (§3.1): themes, objects and relations, under the graph mask."""
        graph = self._graph_input(batch)
        return self._encoding(self._run_encoder(graph, dropout), graph.node_mask)

    def encode_captions(
        self, captions: Int[Array, "n T"], dropout: Dropout = NO_DROPOUT
    ) -> Encoding:
        """TTN-L (§3.2): themes and a caption's words go in, and only the themes come out."""
        text = self._caption_input(captions)
        themes = self._run_encoder(text, dropout, outputs=self.config.themes)
        return self._encoding(themes, text.node_mask[:, : self.config.themes])

    def states(
        self, memory: Encoding, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> Float[Array, "B C T D"]:
        """Eq. 11: the decoder, over whole captions."""
        words = dropout(self._decoder_input(captions), self.config.dropout)
        for layer, nodes in zip(self.decoder, memory.projected, strict=True):
            words = layer(words, nodes, memory.mask, dropout)
        return words

    def start(self, memory: Encoding, hypotheses: int, max_words: int) -> Caches:
        config = self.config
        shape = (len(memory.mask), hypotheses, config.heads, max_words)
        empty = jnp.zeros((*shape, config.width // config.heads), config.dtype)
        return [KeysAndValues(empty, empty) for _ in self.decoder]

    def step(
        self, memory: Encoding, carry: Caches, previous: Int[Array, "B C"], position: Array
    ) -> tuple[Float[Array, "B C V"], Caches]:
        state, carry = self._next_state(memory, carry, previous, position)
        return self.output(state).astype(jnp.float32), carry

    def _next_state(
        self, memory: Encoding, carry: Caches, previous: Int[Array, "B C"], position: Array
    ) -> tuple[Float[Array, "B C D"], Caches]:
        """Eq. 11 for one word."""
        place = layers.sinusoids(np.arange(carry[0].keys.shape[-2]), self.config.width)[position]
        word = self.decoder_norm(self._embed(self.words, previous) + place)[:, :, None]
        caches = []
        for layer, cache, nodes in zip(self.decoder, carry, memory.projected, strict=True):
            word, cache = layer.step(word, cache, position, nodes, memory.mask)
            caches.append(cache)
        return word[:, :, 0], caches

    def word_attention(
        self, memory: Encoding, captions: Int[Array, "B C T"]
    ) -> Float[Array, "B C T M"]:
        """Where the last decoder layer looks as it predicts each token: the mean over heads."""
        words = self._decoder_input(captions)
        *earlier, (last, nodes) = zip(self.decoder, memory.projected, strict=True)
        for layer, layer_nodes in earlier:
            words = layer(words, layer_nodes, memory.mask, NO_DROPOUT)
        return last.node_weights(words, nodes, memory.mask)

    def theme_attention(self, batch: Batch) -> Float[Array, "B layers themes M"]:
        """Where the themes look in each layer of TTN-V: the mean over heads."""
        return self._theme_attention(self._graph_input(batch))

    def theme_attention_to_words(
        self, captions: Int[Array, "n T"]
    ) -> Float[Array, "n layers themes themes+T"]:
        """Where the themes look in each layer of TTN-L: the mean over heads."""
        return self._theme_attention(self._caption_input(captions))

    def _theme_attention(self, inputs: EncoderInput) -> Array:
        nodes, mask, by_layer = self.encoder_norm(inputs.nodes), inputs.attention_mask, []
        for layer in self.encoder:
            weights = layer.attention.weights(nodes, layer.attention.project(nodes), mask)
            by_layer.append(weights[:, :, : self.config.themes].mean(axis=1))
            nodes = layer(nodes, mask, NO_DROPOUT)
        return jnp.stack(by_layer, axis=1)

    def _graph_input(self, batch: Batch) -> EncoderInput:
        """Eq. 3: the themes, the objects and the relations, each with its group's embedding."""
        config = self.config
        objects = self._object_nodes(batch)
        groups, masks = [self._add_group_embedding(objects, "object")], [batch.region_mask]
        relations = batch.relations if config.predicate_count else batch.relations[:, :0]
        if config.predicate_count:
            predicates = self._relation_nodes(relations, objects)
            groups.append(self._add_group_embedding(predicates, "relation"))
            masks.append(batch.relation_mask)
        nodes, node_mask = self._prepend_themes(
            jnp.concatenate(groups, 1), jnp.concatenate(masks, 1)
        )
        mask = graph_mask(config.graph_mask, config.themes, objects.shape[1], relations)
        return EncoderInput(nodes, mask & node_mask[:, None], node_mask)

    def _caption_input(self, captions: Int[Array, "n T"]) -> EncoderInput:
        """Eq. 9: the themes and a caption's words, which all see one another."""
        words = self._add_group_embedding(self._word_nodes(captions), "word")
        nodes, node_mask = self._prepend_themes(words, (captions != PAD) & (captions != END))
        return EncoderInput(nodes, node_mask[:, None], node_mask)

    def _decoder_input(self, captions: Int[Array, "B C T"]) -> Float[Array, "B C T D"]:
        return self.decoder_norm(self._word_nodes(shift_right(captions)))

    def _embed(self, table: nnx.Embed, indices: Array) -> Array:
        return table(indices) * self.config.width**0.5

    def _add_group_embedding(self, nodes: Array, group: str) -> Array:
        return nodes + self.groups[group][...] if self.config.group_embeddings else nodes

    def _object_nodes(self, batch: Batch) -> Float[Array, "B N D"]:
        """Eq. 4: W_o [f, p], where p is the box's corners and its area."""
        area = (batch.boxes[..., 2:] - batch.boxes[..., :2]).prod(axis=-1, keepdims=True)
        objects = self.objects(jnp.concatenate([batch.features, batch.boxes, area], axis=-1))
        if self.config.label_count:
            objects += self._embed(self.labels, batch.labels)
        return objects

    def _relation_nodes(
        self, relations: Int[Array, "B R 3"], objects: Float[Array, "B N D"]
    ) -> Float[Array, "B R D"]:
        """Eq. 4: the predicate's embedding."""
        return self._embed(self.predicates, relations[..., 1])

    def _word_nodes(self, tokens: Int[Array, "*n T"]) -> Float[Array, "*n T D"]:
        """Eq. 10: a word's embedding and its position's."""
        places = layers.sinusoids(jnp.arange(tokens.shape[-1]), self.config.width)
        return self._embed(self.words, tokens) + places

    def _prepend_themes(self, nodes: Array, node_mask: Array) -> tuple[Array, Array]:
        """Eq. 3 and 9: the theme nodes lead the sequence."""
        count = self.config.themes
        if not count:
            return nodes, node_mask
        themes = self._add_group_embedding(self._embed(self.themes, jnp.arange(count)), "theme")
        themes = jnp.broadcast_to(themes, (len(nodes), *themes.shape))
        node_mask = jnp.pad(node_mask, ((0, 0), (count, 0)), constant_values=True)
        return jnp.concatenate([themes, nodes], axis=1), node_mask

    def _run_encoder(
        self, inputs: EncoderInput, dropout: Dropout, outputs: int | None = None
    ) -> Array:
        """With `outputs`, the last layer computes only that many of the first nodes."""
        nodes = dropout(self.encoder_norm(inputs.nodes), self.config.dropout)
        *earlier, last = self.encoder
        for layer in earlier:
            nodes = layer(nodes, inputs.attention_mask, dropout)
        return last(nodes, inputs.attention_mask, dropout, outputs)

    def _encoding(self, nodes: Array, node_mask: Array) -> Encoding:
        projected = [layer.cross_attention.project(nodes) for layer in self.decoder]
        return Encoding(nodes, node_mask, projected)
