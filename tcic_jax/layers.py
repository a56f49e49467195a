"""Post-norm Transformer layers (Eq. 5 to 8, and 11)."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from tcic_jax.config import TCICConfig


def linear(
    inputs: int, outputs: int, config: TCICConfig, rngs: nnx.Rngs, bias: bool = True
) -> nnx.Linear:
    init = nnx.initializers.xavier_uniform()
    return nnx.Linear(
        inputs, outputs, use_bias=bias, kernel_init=init, dtype=config.dtype, rngs=rngs
    )


def layer_norm(config: TCICConfig, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(config.width, epsilon=1e-5, dtype=config.dtype, rngs=rngs)


def sinusoids(positions: Int[Array | np.ndarray, " T"], width: int) -> Float[Array, "T D"]:
    """Sines in the first half of the width, and cosines in the second. NumPy's give a constant."""
    xp = positions.__array_namespace__()
    angles = positions[:, None] * 10_000.0 ** (-xp.arange(0, width, 2) / width)
    return jnp.asarray(xp.hstack([xp.sin(angles), xp.cos(angles)]), jnp.float32)


def masked_softmax(
    scores: Float[Array, "*n heads T M"], mask: Bool[Array, "*#n #T M"]
) -> Float[Array, "*n heads T M"]:
    """Eq. 7: softmax(M + scores), where M is -∞ at a blocked key, which gets exactly zero."""
    return jax.nn.softmax(jnp.where(mask[..., None, :, :], scores, -1e30))


class KeysAndValues(NamedTuple):
    keys: Float[Array, "*n heads M d"]
    values: Float[Array, "*n heads M d"]


class AttentionBlock(nnx.Module):
    """LN(x + MHA(x, source, source)), where x holds T queries, and the source M keys and values.

    To change the attention, override `scores`, `weights` or `attend` in a subclass, and hand that
    to `TCIC`. Treat each query on its own: decoding passes one word at a time, and cross-attention
    passes the words of all of an image's captions together.

    Args:
      config: The model's sizes and rates, kept as `self.config`.
      rngs: Draws the first weights.
    """

    def __init__(self, config: TCICConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.query = linear(config.width, config.width, config, rngs)
        # A bias on the keys would cancel in the softmax.
        self.key = linear(config.width, config.width, config, rngs, bias=False)
        self.value = linear(config.width, config.width, config, rngs)
        self.output = linear(config.width, config.width, config, rngs)
        self.norm = layer_norm(config, rngs)

    def project(self, source: Float[Array, "*n M D"]) -> KeysAndValues:
        """Each head's keys and values. Decoding computes them once, and keeps them."""
        return KeysAndValues(self._heads(self.key(source)), self._heads(self.value(source)))

    def scores(
        self, queries: Float[Array, "*n heads T d"], keys: Float[Array, "*n heads M d"]
    ) -> Float[Array, "*n heads T M"]:
        """Q Kᵀ / √d, in float32."""
        scores = jnp.einsum("...htd,...hmd->...htm", queries, keys)
        return scores.astype(jnp.float32) * keys.shape[-1] ** -0.5

    def weights(
        self, x: Float[Array, "*n T D"], source: KeysAndValues, mask: Bool[Array, "*#n #T M"]
    ) -> Float[Array, "*n heads T M"]:
        """Eq. 7: each query's distribution over the keys at which `mask` is True."""
        return masked_softmax(self.scores(self._heads(self.query(x)), source.keys), mask)

    def attend(
        self,
        x: Float[Array, "*n T D"],
        source: KeysAndValues,
        mask: Bool[Array, "*#n #T M"],
        dropout: Dropout,
    ) -> Float[Array, "*n T D"]:
        """Eq. 5 and 6: MHA, which joins the heads' weighted values and projects them."""
        rate = self.config.inner_rate(self.config.attention_dropout)
        weights = dropout(self.weights(x, source, mask), rate).astype(x.dtype)
        heads = jnp.einsum("...htm,...hmd->...thd", weights, source.values)
        return self.output(heads.reshape(x.shape))

    def __call__(
        self,
        x: Float[Array, "*n T D"],
        source: KeysAndValues,
        mask: Bool[Array, "*#n #T M"],
        dropout: Dropout,
    ) -> Float[Array, "*n T D"]:
        attended = self.attend(x, source, mask, dropout)
        return self.norm(x + dropout.by_position(attended, self.config.dropout))

    def _heads(self, x: Float[Array, "*n T D"]) -> Float[Array, "*n heads T d"]:
        return x.reshape(*x.shape[:-1], self.config.heads, -1).swapaxes(-2, -3)


# `AttentionBlock`, a subclass of it, or any function that builds one.
MakeAttention = Callable[[TCICConfig, nnx.Rngs], AttentionBlock]


class FeedForwardBlock(nnx.Module):
    """LN(x + W₂ ReLU(W₁ x))."""

    def __init__(self, config: TCICConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.expand = linear(config.width, config.feed_forward, config, rngs)
        self.contract = linear(config.feed_forward, config.width, config, rngs)
        self.norm = layer_norm(config, rngs)

    def __call__(self, x: Float[Array, "*n T D"], dropout: Dropout) -> Float[Array, "*n T D"]:
        rate = self.config.inner_rate(self.config.activation_dropout)
        hidden = dropout.by_position(jax.nn.relu(self.expand(x)), rate)
        return self.norm(x + dropout.by_position(self.contract(hidden), self.config.dropout))


class EncoderLayer(nnx.Module):
    """Eq. 8: the nodes attend to one another, and then pass through a feed-forward block."""

    def __init__(self, config: TCICConfig, rngs: nnx.Rngs, attention: MakeAttention) -> None:
        self.attention = attention(config, rngs)
        self.feed_forward = FeedForwardBlock(config, rngs)

    def __call__(
        self,
        nodes: Float[Array, "B M D"],
        mask: Bool[Array, "B #M M"],
        dropout: Dropout,
        outputs: int | None = None,
    ) -> Float[Array, "B M D"]:
        """With `outputs`, only that many of the first nodes are updated and returned."""
        source = self.attention.project(nodes)
        nodes = self.attention(nodes[:, :outputs], source, mask[:, :outputs], dropout)
        return self.feed_forward(nodes, dropout)


class DecoderLayer(nnx.Module):
    """Eq. 11: each word attends to the words so far, and then to the encoder's nodes."""

    def __init__(
        self,
        config: TCICConfig,
        rngs: nnx.Rngs,
        self_attention: MakeAttention,
        cross_attention: MakeAttention,
    ) -> None:
        self.self_attention = self_attention(config, rngs)
        self.cross_attention = cross_attention(config, rngs)
        self.feed_forward = FeedForwardBlock(config, rngs)

    def __call__(
        self,
        words: Float[Array, "B C T D"],
        nodes: KeysAndValues,
        node_mask: Bool[Array, "B M"],
        dropout: Dropout,
    ) -> Float[Array, "B C T D"]:
        return self._attend_to_nodes(
            self._attend_to_words(words, dropout), nodes, node_mask, dropout
        )

    def node_weights(
        self, words: Float[Array, "B C T D"], nodes: KeysAndValues, node_mask: Bool[Array, "B M"]
    ) -> Float[Array, "B C T M"]:
        """The mean over heads of each word's attention to the nodes."""
        queries = self._attend_to_words(words, NO_DROPOUT).reshape(len(words), -1, words.shape[-1])
        weights = self.cross_attention.weights(queries, nodes, node_mask[:, None])
        return weights.mean(axis=1).reshape(*words.shape[:-1], -1)

    def step(
        self,
        word: Float[Array, "B C 1 D"],
        cache: KeysAndValues,
        position: Int[Array, ""],
        nodes: KeysAndValues,
        node_mask: Bool[Array, "B M"],
    ) -> tuple[Float[Array, "B C 1 D"], KeysAndValues]:
        """The layer for the one word at `position`, whose key and value join those in `cache`."""
        cache = jax.tree.map(
            lambda kept, new: jax.lax.dynamic_update_slice_in_dim(kept, new, position, axis=-2),
            cache,
            self.self_attention.project(word),
        )
        so_far = jnp.arange(cache.keys.shape[-2])[None] <= position
        word = self.self_attention(word, cache, so_far, NO_DROPOUT)
        return self._attend_to_nodes(word, nodes, node_mask, NO_DROPOUT), cache

    def _attend_to_words(self, words: Array, dropout: Dropout) -> Array:
        causal = jnp.tri(words.shape[2], dtype=bool)
        return self.self_attention(words, self.self_attention.project(words), causal, dropout)

    def _attend_to_nodes(
        self, words: Array, nodes: KeysAndValues, node_mask: Array, dropout: Dropout
    ) -> Array:
        # All of an image's words query its one set of keys, which is never copied.
        queries = words.reshape(len(words), -1, words.shape[-1])
        queries = self.cross_attention(queries, nodes, node_mask[:, None], dropout)
        return self.feed_forward(queries, dropout).reshape(words.shape)
