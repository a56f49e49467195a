"""TCIC's layers as an accelerator takes them. Nothing here changes a result.

With the positions' axis first, a GPU multiplies each head's slice where it lies. In any other
order it first copies the queries, keys and values. XLA cancels the moves between two layers.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from caption_core.modeling.dropout import Dropout
from tcic_jax.layers import AttentionBlock, FeedForwardBlock, KeysAndValues


class _Linear(nnx.Linear):
    def __call__(self, inputs: Float[Array, "*n T D"], *more: Any, **options: Any) -> Array:
        return jnp.moveaxis(super().__call__(jnp.moveaxis(inputs, -2, 0), *more, **options), 0, -2)


class _LayerNorm(nnx.LayerNorm):
    def __call__(self, x: Float[Array, "*n T D"], **options: Any) -> Array:
        return jnp.moveaxis(super().__call__(jnp.moveaxis(x, -2, 0), **options), 0, -2)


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


def put_positions_first(model: nnx.Module, extend: Callable[[type], type]) -> None:
    """Changes classes in place, also of the attention that our own `extend` has subclassed.

    A user's subclass is left alone, as it may rely on the plain products' broadcasting.
    """
    blocks = {AttentionBlock: _Attention, FeedForwardBlock: FeedForwardBlock}
    variants = blocks | {extend(AttentionBlock): extend(_Attention)}
    layers: dict[type, type] = {nnx.Linear: _Linear, nnx.LayerNorm: _LayerNorm}
    for block in [each for _, each in nnx.iter_modules(model) if type(each) in variants]:
        object.__setattr__(block, "__class__", variants[type(block)])
        for layer in [each for each in vars(block).values() if type(each) in layers]:
            object.__setattr__(layer, "__class__", layers[type(layer)])
