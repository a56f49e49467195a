"""SigLIP's two towers (Zhai et al., 2023). SigLIP 2 has the same layers, trained further.

Products are taken in `dtype`. The residual stream, the norms and the softmax stay in float32.
The weights start blank, and `siglip_files` fills them in.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from input_pipeline.target import on_cpu

_MANY_PLACES = 512
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu_pytorch_tanh": jax.nn.gelu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
}


@dataclasses.dataclass(frozen=True)
class TowerConfig:
    """The names and defaults are transformers', whose config.json leaves out what is default."""

    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    hidden_act: str = "gelu_pytorch_tanh"
    layer_norm_eps: float = 1e-6


@dataclasses.dataclass(frozen=True)
class VisionConfig(TowerConfig):
    image_size: int = 224
    patch_size: int = 16
    vision_use_head: bool = True
    rescale_factor: float = 1 / 255
    image_mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    image_std: tuple[float, ...] = (0.5, 0.5, 0.5)

    @property
    def patches_a_side(self) -> int:
        return self.image_size // self.patch_size


@dataclasses.dataclass(frozen=True)
class TextConfig(TowerConfig):
    max_position_embeddings: int = 64
    projection_size: int | None = None  # the vision tower's width, where the two differ


class VisionTower(nnx.Module):
    def __init__(self, config: VisionConfig, dtype: DTypeLike) -> None:
        self.config, width = config, config.hidden_size
        self.patch_embedding = Linear(3 * config.patch_size**2, width, dtype)
        self.positions = nnx.Param(jnp.zeros((config.patches_a_side**2, width)))
        self.layers = _blocks(config, dtype)
        self.final_norm = LayerNorm(config)
        self.head = AttentionPool(config, dtype) if config.vision_use_head else None

    def __call__(
        self, pixels: UInt8[Array, "b side side 3"], shares: Float[Array, "b boxes patches"]
    ) -> Float[Array, "b boxes width"]:
        """A unit vector for each box. `shares` says how much of each patch lies in it."""
        return self.pool(self.patches(pixels), shares)

    def patches(
        self, pixels: UInt8[Array, "b side side 3"], block: Callable | None = None
    ) -> Float[Array, "b patches width"]:
        x = self.patch_embedding(self._cut(pixels)) + self.positions[...]
        return self.final_norm(_through(self.layers, x, block))

    def pool(
        self, patches: Float[Array, "b patches width"], shares: Float[Array, "b boxes patches"]
    ) -> Float[Array, "b boxes width"]:
        return _unit(shares @ patches if self.head is None else self.head(patches, shares))

    def _cut(self, pixels: UInt8[Array, "b side side 3"]) -> Float[Array, "b patches values"]:
        """In reading order. Pixels past the last whole patch are not seen."""
        config = self.config
        count, size = config.patches_a_side, config.patch_size
        x = pixels[:, : count * size, : count * size] * jnp.float32(config.rescale_factor)
        x = (x - jnp.array(config.image_mean)) / jnp.array(config.image_std)
        x = x.reshape(-1, count, size, count, size, 3).swapaxes(2, 3)
        return x.reshape(len(pixels), count * count, -1)


class TextTower(nnx.Module):
    """It takes its tokens' embeddings, since their table is twice the size of all the rest."""

    def __init__(self, config: TextConfig, dtype: DTypeLike) -> None:
        width = config.hidden_size
        self.positions = nnx.Param(jnp.zeros((config.max_position_embeddings, width)))
        self.layers = _blocks(config, dtype)
        self.final_norm = LayerNorm(config)
        self.head = Linear(width, config.projection_size or width, dtype)

    def __call__(self, tokens: Float[Array, "b length width"]) -> Float[Array, "b projection"]:
        """A unit vector for each text. Padding is not masked, and the last place is read out."""
        *earlier, last = self.layers
        x = last(_through(earlier, tokens + self.positions[...]), first=-1)
        return _unit(self.head(self.final_norm(x[:, 0])))


class AbridgedTextTower(nnx.Module):
    """Nearly the tower's vectors, for texts that differ from the `samples` only within `places`.

    It computes those places alone. All others show attention their mean over the samples.
    """

    def __init__(
        self, tower: TextTower, samples: Float[Array, "b length width"], places: Sequence[int]
    ) -> None:
        self.tower, self.places, self.usual = tower, tuple(places), nnx.List[nnx.Variable]()
        x = samples + tower.positions[...]
        for layer in tower.layers:
            others = jnp.delete(layer.attention_norm(x), jnp.array(places), axis=1)
            self.usual.append(nnx.Variable(others.mean(axis=0, keepdims=True)))
            x = _through([layer], x)

    def __call__(self, tokens: Float[Array, "b length width"]) -> Float[Array, "b projection"]:
        x = (tokens + self.tower.positions[...])[:, self.places]
        for layer, usual in zip(self.tower.layers, self.usual, strict=True):
            x = layer(x, shared=usual[...])
        return _unit(self.tower.head(self.tower.final_norm(x[:, -1])))


class Block(nnx.Module):
    def __init__(self, config: TowerConfig, dtype: DTypeLike) -> None:
        self.attention_norm, self.attention = LayerNorm(config), Attention(config, dtype)
        self.mlp_norm, self.mlp = LayerNorm(config), Mlp(config, dtype)

    def __call__(
        self, x: Float[Array, "b n width"], first: int = 0, shared: Array | None = None
    ) -> Float[Array, "b _ width"]:
        """The places from `first` on are updated and returned."""
        normed = self.attention_norm(x)
        x = x[:, first:] + self.attention(normed[:, first:], normed, shared=shared)
        return x + self.mlp(self.mlp_norm(x))


class AttentionPool(nnx.Module):
    """One learnt query attends to the patches. Held to a box, it describes that box."""

    def __init__(self, config: TowerConfig, dtype: DTypeLike) -> None:
        self.probe = nnx.Param(jnp.zeros((1, 1, config.hidden_size)))
        self.attention = Attention(config, dtype)
        self.mlp_norm, self.mlp = LayerNorm(config), Mlp(config, dtype)

    def __call__(
        self, patches: Float[Array, "b patches width"], shares: Float[Array, "b boxes patches"]
    ) -> Float[Array, "b boxes width"]:
        probe = jnp.tile(self.probe[...], (len(patches), 1, 1))
        x = self.attention(probe, patches, bias=jnp.log(shares)[:, None]).astype(jnp.float32)
        return x + self.mlp(self.mlp_norm(x))


class Attention(nnx.Module):
    def __init__(self, config: TowerConfig, dtype: DTypeLike) -> None:
        self.heads, width = config.num_attention_heads, config.hidden_size
        self.query, self.key, self.value, self.out = (Linear(width, width, dtype) for _ in range(4))

    def __call__(
        self,
        x: Float[Array, "b q width"],
        seen: Float[Array, "b k width"],
        bias: Array | float = 0,
        shared: Float[Array, "1 s width"] | None = None,  # further places, which every row sees
    ) -> Float[Array, "b q width"]:
        keys, values = self.key(seen), self.value(seen)
        if shared is not None:
            keys = jnp.hstack([keys, self.key(shared).repeat(len(x), axis=0)])
            values = jnp.hstack([values, self.value(shared).repeat(len(x), axis=0)])
        q, k, v = (
            y.astype(self.out.weight.dtype).reshape(*y.shape[:2], self.heads, -1).swapaxes(1, 2)
            for y in (self.query(x), keys, values)
        )

        def mix(q: Array, k: Array, v: Array) -> Array:
            logits = jnp.einsum("bhqd,bhkd->bhqk", q, k, preferred_element_type=jnp.float32)
            weights = jax.nn.softmax(logits * q.shape[-1] ** -0.5 + bias).astype(v.dtype)
            return _product("bhqk,bhkd->bhqd", weights, v)

        if on_cpu() and q.shape[2] > _MANY_PLACES:  # whose logits fit the cache a head at a time
            heads = [y.swapaxes(0, 1)[:, :, None] for y in (q, k, v)]
            mixed = jax.lax.map(lambda head: mix(*head)[:, 0], heads).transpose(1, 2, 0, 3)
        else:
            mixed = mix(q, k, v).swapaxes(1, 2)
        return self.out(mixed.reshape(*mixed.shape[:2], -1))


class Mlp(nnx.Module):
    def __init__(self, config: TowerConfig, dtype: DTypeLike) -> None:
        self.activation = config.hidden_act
        self.up = Linear(config.hidden_size, config.intermediate_size, dtype)
        self.down = Linear(config.intermediate_size, config.hidden_size, dtype)

    def __call__(self, x: Float[Array, "*n width"]) -> Float[Array, "*n width"]:
        return self.down(ACTIVATIONS[self.activation](self.up(x)))


class Linear(nnx.Module):
    """Laid out as the published weights are, which XLA's CPU also likes best."""

    def __init__(self, inputs: int, outputs: int, dtype: DTypeLike) -> None:
        self.weight = nnx.Param(jnp.zeros((outputs, inputs), dtype))
        self.bias = nnx.Param(jnp.zeros(outputs, dtype))

    def __call__(self, x: Float[Array, "*n i"]) -> Float[Array, "*n o"]:
        weight = self.weight[...]
        return _product("...i,oi->...o", x.astype(weight.dtype), weight) + self.bias[...]


class LayerNorm(nnx.Module):
    def __init__(self, config: TowerConfig) -> None:
        self.epsilon, width = config.layer_norm_eps, config.hidden_size
        self.weight, self.bias = nnx.Param(jnp.ones(width)), nnx.Param(jnp.zeros(width))

    def __call__(self, x: Float[Array, "*n width"]) -> Float[Array, "*n width"]:
        return jax.nn.standardize(x, epsilon=self.epsilon) * self.weight[...] + self.bias[...]


def _product(axes: str, first: Array, second: Array) -> Array:
    """A CPU uses its bfloat16 instructions only where the result is asked for in float32."""
    return jnp.einsum(axes, first, second, preferred_element_type=jnp.float32 if on_cpu() else None)


def _blocks(config: TowerConfig, dtype: DTypeLike) -> nnx.List:
    return nnx.List(Block(config, dtype) for _ in range(config.num_hidden_layers))


def _through(
    layers: Iterable[Block], x: Float[Array, "b n width"], block: Callable | None = None
) -> Float[Array, "b n width"]:
    block = block or jax.jit(Block.__call__)  # so that one trace serves them all
    for layer in layers:
        x = block(layer, x)
    return x


def _unit(x: Float[Array, "*n width"]) -> Float[Array, "*n width"]:
    x = x.astype(jnp.float32)
    return x / jnp.linalg.norm(x, axis=-1, keepdims=True)
