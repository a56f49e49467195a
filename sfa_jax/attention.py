"""The scene-factored attention module (§3.2)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from sfa_jax.config import SFAConfig


class FactoredQuery(nnx.Module):
    """Eq. 15 and 16: U diag(s) V h, as U (s * (V h)), so that no image's matrix is ever built."""

    def __init__(self, config: SFAConfig, rngs: nnx.Rngs) -> None:
        self.unit_scenes = config.unit_scenes
        # The query starts at the size of an unfactored one when var(U) var(V) H ‖s‖² = 1. The two
        # matrices share that evenly, for ‖s‖ = 1; `calibrate` allows for the data's ‖s‖.
        init = nnx.initializers.normal(config.hidden_size**-0.25)
        if config.unit_scenes:  # ‖s‖² = S, which suits any layer's initialiser
            init = nnx.initializers.variance_scaling(1.0, "fan_in", "uniform")

        def factor(inputs: int, outputs: int) -> nnx.Linear:
            return nnx.Linear(
                inputs, outputs, use_bias=False, kernel_init=init, dtype=config.dtype, rngs=rngs
            )

        self.to_scenes = factor(config.hidden_size, config.scene_count)  # V
        self.from_scenes = factor(config.scene_count, config.attention_size)  # U

    def __call__(
        self, hidden: Float[Array, "B C D"], scenes: Float[Array, "B S"]
    ) -> Float[Array, "B C A"]:
        if self.unit_scenes:
            scenes *= jax.lax.rsqrt(jnp.square(scenes).mean(axis=-1, keepdims=True) + 1e-18)
        return self.from_scenes(scenes[:, None] * self.to_scenes(hidden))

    def calibrate(self, scenes: Float[Array, "B S"]) -> None:
        """Multiply U and V by (mean ‖s‖²)^(-1/4), which undoes the scenes' scale."""
        gain = jnp.square(scenes).sum(axis=-1).mean() ** -0.25
        self.to_scenes.kernel[...] *= gain
        self.from_scenes.kernel[...] *= gain


class Items(NamedTuple):
    """What one attention chooses among."""

    values: Float[Array, "B N D"]
    keys: Float[Array, "B N A"]
    mask: Bool[Array, "B N"]


class AdditiveAttention(nnx.Module):
    """Eq. 17 to 19 over regions, and Eq. 20 to 22 over concepts."""

    def __init__(self, value_size: int, config: SFAConfig, rngs: nnx.Rngs) -> None:
        size = config.attention_size
        self.key = nnx.Linear(value_size, size, dtype=config.dtype, rngs=rngs)
        self.score = nnx.Param(jax.random.normal(rngs.params(), (size,)) * size**-0.5)

    def project(self, values: Float[Array, "B N D"], mask: Bool[Array, "B N"]) -> Items:
        """The items with their keys W v, which are computed once an image."""
        return Items(values, self.key(values), mask)

    def weights(self, items: Items, query: Float[Array, "B C A"]) -> Float[Array, "B C N"]:
        """softmax(wᵀ tanh(W v + query)), in float32."""
        scores = _additive_scores(items.keys, query, self.score[...])
        return jax.nn.softmax(jnp.where(items.mask[:, None], scores, -1e30))

    def __call__(self, items: Items, query: Float[Array, "B C A"]) -> Float[Array, "B C D"]:
        """v̂ = Σ weight · v: what `query` finds among the items."""
        return self.weights(items, query).astype(items.values.dtype) @ items.values


@jax.checkpoint  # [B, C, N, A] for every word costs more to keep than to compute again
def _additive_scores(keys: Array, query: Array, score: Array) -> Array:
    return (jnp.tanh(keys[:, None] + query[:, :, None]) * score).sum(axis=-1)
