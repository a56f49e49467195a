"""TCIC with a gate on its encoder's attention, and a reward that dislikes repetition.

Train it and TCIC with two seeds each on the synthetic toy world, and compare them:

    for seed in 0 1; do
        python examples/gated.py --config gated_demo --config.seed=$seed --workdir runs/gated_$seed
        python -m tcic_jax.main --config tcic_demo --config.seed=$seed --workdir runs/tcic_$seed
    done
    python examples/gated.py compare runs/tcic_0 runs/tcic_1 runs/gated_0 runs/gated_1

On your own data, any of TCIC's recipes serves: --config tcic_small --config.data.path=DATASET.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from ml_collections import ConfigDict

import caption_core
import tcic_jax
from input_pipeline import Batch, Schema


class GatedAttention(tcic_jax.AttentionBlock):
    """sigmoid(W x + b) · attention, by which a node can ignore what it attends to."""

    def __init__(self, config: tcic_jax.TCICConfig, rngs: nnx.Rngs, bias: float) -> None:
        super().__init__(config, rngs)
        start = nnx.initializers.constant(bias)
        self.gate = nnx.Linear(
            config.width, config.width, bias_init=start, dtype=config.dtype, rngs=rngs
        )

    def attend(self, x: jax.Array, source: Any, mask: jax.Array, dropout: Any) -> jax.Array:
        return nnx.sigmoid(self.gate(x)) * super().attend(x, source, mask, dropout)


def build_model(config: ConfigDict, schema: Schema, rngs: nnx.Rngs) -> tcic_jax.TCIC:
    attention = functools.partial(GatedAttention, bias=config.model.gate_bias)
    return tcic_jax.build_model(config, schema, rngs, encoder_attention=attention)


def defaults() -> ConfigDict:
    config = tcic_jax.get_config()
    with config.unlocked():
        config.model.gate_bias = 0.0  # b at the start; a higher one starts the gates more open
        config.rl.repetition_cost = 1.0
    return config


def gated_demo() -> ConfigDict:
    config = caption_core.get_config("tcic_demo", family=FAMILY)
    config.model.gate_bias = 2.0
    return config


def reward(
    captions: jax.Array, batch: Batch, table: caption_core.NgramTable, config: ConfigDict
) -> jax.Array:
    """CIDEr-D, less a cost for each pair of words that a caption uses again."""
    first, second = captions[..., :-1], captions[..., 1:]  # word ids; 0 is padding
    same = (first[..., None] == first[..., None, :]) & (second[..., None] == second[..., None, :])
    repeats = (jnp.tril(same, -1).any(axis=-1) & (second > 0)).sum(axis=-1)
    return caption_core.cider_reward(captions, batch, table) - config.rl.repetition_cost * repeats


FAMILY: caption_core.Family = dataclasses.replace(
    tcic_jax.FAMILY,
    name="gated",
    defaults=defaults,
    build_model=build_model,
    reward=reward,
    recipes={"gated_demo": gated_demo},
)

if __name__ == "__main__":
    caption_core.main(FAMILY)
