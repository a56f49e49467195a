"""TCIC's layers as an accelerator takes them. Nothing here changes a result.

With the positions' axis first, a GPU multiplies each head's slice where it lies. In any other
order it first copies the queries, keys and values. XLA cancels the moves between two layers.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from caption_core.modeling.dropout import Dropout
from tcic_jax.layers import AttentionBlock, FeedForwardBlock, KeysAndValues

_PER_POSITION = ("query", "key", "value", "output", "expand", "contract", "norm")


def _by_position(layer: Any) -> type:
    def call(self: Any, x: Float[Array, "*n T D"]) -> Array:
        return jnp.moveaxis(layer.__call__(self, jnp.moveaxis(x, -2, 0)), 0, -2)

    return type(layer.__name__, (layer,), {"__call__": call})


_VARIANTS: dict[type, type] = {layer: _by_position(layer) for layer in (nnx.Linear, nnx.LayerNorm)}


class _Attention(AttentionBlock):
    def scores(self, queries: Array, keys: Array) -> Array:
        scores = super().scores(_stacked(queries), _stacked(keys))
        return scores.reshape(*queries.shape[:-1], -1)

    def attend(self, x: Array, source: KeysAndValues, mask: Array, dropout: Dropout) -> Array:
        rate = self.config.inner_rate(self.config.attention_dropout)
        weights = dropout(self.weights(x, source, mask), rate).astype(x.dtype)
        heads = (_stacked(weights) @ _stacked(source.values)).swapaxes(0, 1)
        return self.output(jnp.moveaxis(heads.reshape(len(heads), *x.shape[:-2], -1), 0, -2))

    def _heads(self, x: Float[Array, "*n T D"]) -> Float[Array, "*n heads T d"]:
        *outer, length, width = x.shape
        split = jnp.moveaxis(x, -2, 0).reshape(length, -1, width // self.config.heads)
        return split.swapaxes(0, 1).reshape(*outer, self.config.heads, length, -1)


def _stacked(x: Float[Array, "*n heads T d"]) -> Float[Array, "n*heads T d"]:
    return jax.lax.collapse(x, 0, -2)


@functools.cache
def _variant(block: type) -> type:
    """A subclass of the attention keeps its own methods, and `super()` leads them to these."""
    if issubclass(block, _Attention):
        return block
    return _Attention if block is AttentionBlock else type(block.__name__, (block, _Attention), {})


def put_positions_first(model: nnx.Module) -> None:
    """Changes the classes of the layers of `model`, in place."""
    for _, block in list(nnx.iter_modules(model)):
        if isinstance(block, AttentionBlock):
            object.__setattr__(block, "__class__", _variant(block.__class__))
        if isinstance(block, AttentionBlock | FeedForwardBlock):
            for layer in (getattr(block, name, None) for name in _PER_POSITION):
                if variant := _VARIANTS.get(type(layer)):
                    object.__setattr__(layer, "__class__", variant)
