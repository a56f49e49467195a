"""A Llama decoder (Touvron et al., 2023) with frozen weights, and LoRA (Hu et al., 2021) on them.

Products may be in half precision. The residual stream, the norms, the softmax and the
adapters' weights stay in float32. Besides the usual axes, G is groups of heads that share
their keys, H the heads of a group, E a head's width, and S the tokens that are attended to.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.matmul import matmul
from caption_core.modeling.model import Frozen
from input_pipeline.target import on_cpu
from vlm_jax.frozen_matrix import FrozenMatrix, Types
from vlm_jax.packing import Packing

_MOST_KEPT = 2**30  # bytes of products that a CPU keeps for the gradient. Others are done again.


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

    @property
    def matrices(self) -> dict[str, tuple[int, int]]:
        """A layer's, with their outputs and inputs."""
        (groups, heads, size), width, inner = self.heads, self.hidden_size, self.intermediate_size
        return {
            "query_key_value": (groups * (heads + 2) * size, width),
            "out": (width, groups * heads * size),
            "gate_up": (2 * inner, width),
            "down": (width, inner),
        }


class Seen(NamedTuple):
    """Tokens that later ones attend to. Where C is 1, all of an image's captions share them."""

    keys: Float[Array, "B #C *layers G S E"]
    values: Float[Array, "B #C *layers G S E"]


class Llama(nnx.Module):
    def __init__(self, config: LlamaConfig, rank: int, types: Types, rngs: nnx.Rngs) -> None:
        # Each weight has a first axis of layers, so that one layer is compiled and not thirty.
        self.config, count = config, config.num_hidden_layers
        keys = jax.random.split(rngs.params(), count)
        self.layers = jax.vmap(lambda key: Layer(config, rank, nnx.Rngs(key)))(keys)
        # Apart from the layers, each of which the loop copies out.
        self.matrices = nnx.Dict(
            {name: FrozenMatrix(count, *shape, types) for name, shape in config.matrices.items()}
        )
        self.final_norm = RMSNorm(config)

    def __call__(
        self,
        x: Float[Array, "B C T D"],
        positions: Int[Array, "B T"],
        earlier: Sequence[Seen],
        visible: Bool[Array, "B T S"],
        packing: Packing,
        adapted: bool = True,
    ) -> tuple[Float[Array, "rows D"], Seen, Float[Array, "B C layers T S"]]:
        """The states; these tokens, for later ones to see; and the mean attention of the heads.

        `visible` says what each token attends to, among the `earlier` tokens and then its own.
        What it gives for padding means nothing.
        """
        count, x = self.config.num_hidden_layers, packing.pack(x)
        kept = 4 * count * len(x) * sum(outputs for outputs, _ in self.config.matrices.values())
        names = ["product"] * (on_cpu() and kept <= _MOST_KEPT)
        policy = jax.checkpoint_policies.save_only_these_names(*names)

        @functools.partial(jax.checkpoint, prevent_cse=False, policy=policy)
        def apply(x: Array, of_layer: tuple[Layer, Array]) -> tuple[Array, Any]:
            layer, n = of_layer

            def linear(name: str, x: Array) -> Array:
                y = self.matrices[name](x, n, packing.needed)
                if adapted and (adapter := getattr(layer, name).adapter):
                    y += matmul(matmul(x, adapter.lora_a[...]), adapter.lora_b[...])
                return checkpoint_name(y, "product")

            seen = jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, n, 2, False), earlier)
            return layer(x, linear, positions, seen, visible, packing)

        x, of_layers = jax.lax.scan(apply, x, (self.layers, jnp.arange(count)))
        own, attention = jax.tree.map(lambda x: jnp.moveaxis(x, 0, 2), of_layers)
        return self.final_norm(x), own, attention


class Layer(nnx.Module):
    def __init__(self, config: LlamaConfig, rank: int, rngs: nnx.Rngs) -> None:
        self.config, self.attention_norm, self.mlp_norm = config, RMSNorm(config), RMSNorm(config)
        for name, (outputs, inputs) in config.matrices.items():
            setattr(self, name, Adapted(inputs, outputs, rank, rngs))

    def __call__(
        self,
        x: Float[Array, "rows D"],
        linear: Callable[[str, Array], Array],
        positions: Array,
        earlier: Sequence[Seen],
        visible: Array,
        packing: Packing,
    ) -> tuple[Array, tuple[Seen, Array]]:
        groups, heads, size = self.config.heads
        projected = packing.unpack(linear("query_key_value", self.attention_norm(x)))
        projected = projected.reshape(*packing.shape, -1, size)
        turned, values = jnp.split(projected, [groups * (heads + 1)], axis=3)
        turned = _rotate(turned, positions, self.config.rope_theta)
        queries, keys = jnp.split(turned, [groups * heads], axis=3)
        queries = queries.reshape(*packing.shape, groups, heads, size)
        own = Seen(keys.swapaxes(2, 3), values.swapaxes(2, 3))
        mixed, attention = _attend(queries, [*earlier, own], visible)
        x += linear("out", packing.pack(mixed.reshape(*packing.shape, -1)))

        gate, up = jnp.split(linear("gate_up", self.mlp_norm(x)), 2, axis=-1)
        return x + linear("down", jax.nn.silu(gate) * up), (own, attention)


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
    queries = queries.transpose(0, 3, 1, 2, 4, 5) * queries.shape[-1] ** -0.5
    logits = [_for_each_group(queries, seen.keys, 4) for seen in sources]
    joined = jnp.concatenate(logits, axis=-1)
    weights = jax.nn.softmax(jnp.where(visible[:, None, None, :, None], joined, -jnp.inf))
    parts = jnp.split(weights, np.cumsum([each.shape[-1] for each in logits])[:-1], axis=-1)
    mixed = [_for_each_group(w, seen.values, 3) for w, seen in zip(parts, sources, strict=True)]
    return functools.reduce(jnp.add, mixed).transpose(0, 2, 3, 1, 4, 5), weights.mean(axis=(1, 4))


def _for_each_group(
    x: Float[Array, "B G C T H _"], seen: Float[Array, "B #C G S E"], axis: int
) -> Float[Array, "B G C T H _"]:
    """Sums over `seen`'s `axis`. As plain matrices, since einsum's own order is slow on a CPU."""
    rows = x.reshape(*x.shape[:2], seen.shape[1], -1, x.shape[-1])
    y = jax.lax.dot_general(rows, seen, (((4,), (axis,)), ((0, 1, 2), (0, 2, 1))))
    return y.reshape(*x.shape[:-1], -1)


class Adapted(nnx.Module):
    """The x A B that is added to a frozen x Wᵀ. B starts at 0, and a rank of 0 has neither."""

    def __init__(self, inputs: int, outputs: int, rank: int, rngs: nnx.Rngs) -> None:
        self.adapter = nnx.LoRA(inputs, rank, outputs, rngs=rngs) if rank else None


class RMSNorm(nnx.Module):
    def __init__(self, config: LlamaConfig) -> None:
        self.epsilon, self.weight = config.rms_norm_eps, Frozen.blank((config.hidden_size,))

    def __call__(self, x: Float[Array, "*n D"]) -> Float[Array, "*n D"]:
        mean_square = jnp.square(x).mean(axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(mean_square + self.epsilon) * self.weight[...]
