"""The TCIC that the recipes build: the paper's model, with our additions around it."""

import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from caption_core.modeling.additions import Additions
from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.word_vectors import WordVectors
from input_pipeline import Batch, Schema
from input_pipeline.target import on_cpu
from tcic_jax.config import ExtendedConfig, model_config
from tcic_jax.layers import MakeAttention, linear
from tcic_jax.model import TCIC, EncoderInput, Encoding
from tcic_jax.positions_first import put_positions_first

_MANY_NODES, _FEW_IMAGES = 320, 4


class ExtendedEncoding(Encoding):
    gist: Float[Array, "B P"] | None = None  # a caption's encoding has none


class ExtendedTCIC(Additions, TCIC):
    """TCIC with the settings of `ExtendedConfig`. With all of them off, its results are TCIC's."""

    config: ExtendedConfig

    def __init__(
        self, config: ExtendedConfig, *, rngs: nnx.Rngs, **attention: MakeAttention
    ) -> None:
        super().__init__(config, rngs=rngs, **attention)
        new_linear = functools.partial(linear, config=config, rngs=rngs)
        self._add_weights(config, new_linear, config.width**-0.5, rngs)
        if config.relation_ends and config.predicate_count:
            self.relation_ends = linear(2 * config.width, config.width, config, rngs, bias=False)
        if config.balance_themes and config.themes:
            for block in (layer.cross_attention for layer in self.decoder):
                object.__setattr__(block, "__class__", _balanced(block.__class__))

    def start_from_words(self, words: WordVectors) -> None:
        """Objects start near their words, and the decoder's attention passes them on unchanged."""
        super().start_from_words(words)
        words.start_projection(self.objects)
        attention = self.decoder[-1].cross_attention
        for layer in (attention.value, attention.output):
            layer.kernel[...] = jnp.eye(self.config.width)

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Encoding:
        graph = self._graph_input(batch)
        if facts := self._facts(batch, dropout):
            graph = _with_nodes(graph, facts[0] * self.config.width**0.5, facts[1])
        memory = self._encoding(self._run_encoder(graph, dropout), graph.node_mask)
        return memory.replace(gist=self._gist(batch))

    def states(self, memory: Encoding, captions: Array, dropout: Dropout = NO_DROPOUT) -> Array:
        return self._with_prior(memory, super().states(memory, captions, dropout))

    def faster(self) -> Self:
        model = super().faster()
        if not on_cpu():
            put_positions_first(model, _balanced)
        return model

    def _object_nodes(self, batch: Batch) -> Array:
        return super()._object_nodes(batch._replace(features=self._standardised(batch)))

    def _relation_nodes(self, relations: Array, objects: Array) -> Array:
        nodes = super()._relation_nodes(relations, objects)
        if not self.config.relation_ends:
            return nodes
        ends = [objects[jnp.arange(len(objects))[:, None], relations[..., end]] for end in (0, 2)]
        return nodes + self.relation_ends(jnp.concatenate(ends, axis=-1))

    def _encoding(self, nodes: Array, node_mask: Array) -> Encoding:
        return ExtendedEncoding(**vars(super()._encoding(nodes, node_mask)))

    def _run_encoder(
        self, inputs: EncoderInput, dropout: Dropout, outputs: int | None = None
    ) -> Array:
        """Attention weights grow as M², so large images go a few at a time, and store none."""
        run = super()._run_encoder
        if inputs.nodes.shape[1] <= _MANY_NODES:
            return run(inputs, dropout, outputs)

        @jax.checkpoint
        def of_image(image: Array) -> Array:
            alone = jax.tree.map(lambda x: x[image][None], inputs)
            return run(alone, dropout.for_turn(image), outputs)[0]

        return jax.lax.map(of_image, jnp.arange(len(inputs.nodes)), batch_size=_FEW_IMAGES)


def _with_nodes(graph: EncoderInput, nodes: Array, mask: Array) -> EncoderInput:
    """The graph, and last some nodes that see all others, and that all see."""
    node_mask, more = jnp.concatenate([graph.node_mask, mask], axis=1), (0, mask.shape[1])
    sees = jnp.pad(graph.attention_mask, ((0, 0), more, more), constant_values=True)
    nodes = jnp.concatenate([graph.nodes, nodes.astype(graph.nodes.dtype)], axis=1)
    return EncoderInput(nodes, sees & node_mask[:, None], node_mask)


@functools.cache
def _balanced(block: Any) -> type:
    """Any class of attention, but all the themes together start with the weight of one object."""

    class Balanced(block):
        def scores(self, queries: Array, keys: Array) -> Array:
            is_theme = jnp.arange(keys.shape[-2]) < self.config.themes
            return super().scores(queries, keys) - math.log(self.config.themes) * is_theme

    return Balanced


def build_model(
    config: ConfigDict, schema: Schema, rngs: nnx.Rngs, **attention: MakeAttention
) -> TCIC:
    """A new TCIC with a run's `config.model`, sized for a dataset's `schema`.

    `attention` takes `TCIC`'s `encoder_attention`, `decoder_attention` and `cross_attention`.
    """
    return ExtendedTCIC(model_config(config, schema), rngs=rngs, **attention)
