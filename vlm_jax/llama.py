"""A Llama decoder (Touvron et al., 2023) with frozen weights, and LoRA (Hu et al., 2021) on them.

Products are taken in the frozen weights' type. The residual stream, the norms, the softmax and
the adapters stay in float32. Besides the usual axes, G is groups of heads that share their keys,
H the heads of a group, E a head's width, and S the tokens that are attended to.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.model import Frozen
from vlm_jax.frozen_product import product, times_frozen


@dataclasses.dataclass(frozen=True)
class LlamaConfig:
    """The names and defaults are transformers', whose config.json leaves out what is default."""

    hidden_size: int = 4096
    intermediate_size: int = 11008
    num_hidden_layers: int = 32
    num_attention_heads: int = 32
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000.0

    @property
    def heads(self) -> tuple[int, int, int]:
        """G, H and E."""
        count = self.num_attention_heads
        groups = self.num_key_value_heads or count
        return groups, count // groups, self.head_dim or self.hidden_size // count


class Seen(NamedTuple):
    """Tokens that later ones attend to. Where C is 1, all of an image's captions share them."""

    keys: Float[Array, "*layers B #C G S E"]
    values: Float[Array, "*layers B #C G S E"]


class Llama(nnx.Module):
    def __init__(self, config: LlamaConfig, rank: int, dtype: Any, rngs: nnx.Rngs) -> None:
        # Each weight has a first axis of layers, so that one layer is compiled and not thirty.
        keys = jax.random.split(rngs.params(), config.num_hidden_layers)
        self.layers = jax.vmap(lambda key: Layer(config, rank, dtype, nnx.Rngs(key)))(keys)
        self.final_norm = RMSNorm(config)

    def __call__(
        self,
        x: Float[Array, "B C T D"],
        positions: Int[Array, "B T"],
        earlier: Sequence[Seen],
        visible: Bool[Array, "B T S"],
        real: Bool[Array, "B C T"],
    ) -> tuple[Float[Array, "B C T D"], Seen, Float[Array, "layers B C T S"]]:
        """The states; these tokens, for later ones to see; and the mean attention of the heads.

        `visible` says what each token attends to, among the `earlier` tokens and then its own.
        What it gives for a token that is not `real` means nothing.
        """

        @functools.partial(jax.checkpoint, prevent_cse=False)  # no slower than storing it all
        def apply(x: Array, of_layer: tuple[Layer, Sequence[Seen]]) -> tuple[Array, Any]:
            layer, seen = of_layer
            return layer(x, positions, seen, visible, real)

        x, (own, attention) = jax.lax.scan(apply, x, (self.layers, earlier))
        return self.final_norm(x), own, attention

    def as_published(self) -> "Llama":
        """Without the adapters."""
        model = nnx.clone(self)
        for _, layer in list(nnx.iter_graph(model)):
            if isinstance(layer, Linear) and layer.adapter:
                layer.adapter = None
        return model


class Layer(nnx.Module):
    def __init__(self, config: LlamaConfig, rank: int, dtype: Any, rngs: nnx.Rngs) -> None:
        self.config, linear = config, functools.partial(Linear, rank=rank, dtype=dtype, rngs=rngs)
        (groups, heads, size), width = config.heads, config.hidden_size
        self.attention_norm = RMSNorm(config)
        self.query_key_value = linear(width, groups * (heads + 2) * size)
        self.out = linear(groups * heads * size, width)
        self.mlp_norm = RMSNorm(config)
        self.gate_up = linear(width, 2 * config.intermediate_size)
        self.down = linear(config.intermediate_size, width)

    def __call__(
        self, x: Array, positions: Array, earlier: Sequence[Seen], visible: Array, real: Array
    ) -> tuple[Array, tuple[Seen, Array]]:
        groups, heads, size = self.config.heads
        projected = self.query_key_value(self.attention_norm(x), real)
        projected = projected.reshape(*x.shape[:3], -1, size)
        turned, values = jnp.split(projected, [groups * (heads + 1)], axis=3)
        turned = _rotate(turned, positions, self.config.rope_theta)
        queries, keys = jnp.split(turned, [groups * heads], axis=3)
        queries = queries.reshape(*x.shape[:3], groups, heads, size)
        own = Seen(keys.swapaxes(2, 3), values.swapaxes(2, 3))
        mixed, attention = _attend(queries, [*earlier, own], visible)
        x += self.out(mixed.reshape(*x.shape[:3], -1), real)

        gate, up = jnp.split(self.gate_up(self.mlp_norm(x), real), 2, axis=-1)
        return x + self.down(jax.nn.silu(gate) * up, real), (own, attention)


def _rotate(x: Float[Array, "B C T heads E"], positions: Int[Array, "B T"], theta: float) -> Array:
    """RoPE: coordinates i and i + E/2 turn together, by position / theta ** (2i / E)."""
    first, second = jnp.split(x, 2, axis=-1)
    speeds = theta ** -np.linspace(0, 1, first.shape[-1], endpoint=False, dtype=np.float32)
    angles = positions[:, None, :, None, None] * speeds
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _attend(
    queries: Float[Array, "B C T G H E"], sources: Sequence[Seen], visible: Bool[Array, "B T S"]
) -> tuple[Float[Array, "B C T G H E"], Float[Array, "B C T S"]]:
    """One softmax over all the sources, which are not joined, as that would copy shared ones."""
    logits = [product("bctghe,bcgse->bcghts", queries, seen.keys) for seen in sources]
    scaled = jnp.concatenate(logits, axis=-1) * queries.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(visible[:, None, None, None], scaled, -jnp.inf))
    ends = np.cumsum([each.shape[-1] for each in logits])
    mixed = [
        product("bcghts,bcgse->bctghe", part, seen.values)
        for part, seen in zip(jnp.split(weights, ends[:-1], axis=-1), sources, strict=True)
    ]
    return functools.reduce(jnp.add, mixed), weights.mean(axis=(2, 3))


class Linear(nnx.Module):
    """x Wᵀ + x A B, where only A and B are trained. B starts at 0, and a rank of 0 has neither."""

    def __init__(self, inputs: int, outputs: int, rank: int, dtype: Any, rngs: nnx.Rngs) -> None:
        self.weight = Frozen.blank((outputs, inputs), dtype)
        self.adapter = nnx.LoRA(inputs, rank, outputs, rngs=rngs) if rank else None

    def __call__(self, x: Float[Array, "*n i"], real: Bool[Array, "*n"]) -> Float[Array, "*n o"]:
        y = times_frozen(x, self.weight[...], real)
        return y if self.adapter is None else y + self.adapter(x)


class RMSNorm(nnx.Module):
    def __init__(self, config: LlamaConfig) -> None:
        self.epsilon, self.weight = config.rms_norm_eps, Frozen.blank((config.hidden_size,))

    def __call__(self, x: Float[Array, "*n D"]) -> Float[Array, "*n D"]:
        mean_square = jnp.square(x).mean(axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(mean_square + self.epsilon) * self.weight[...]
