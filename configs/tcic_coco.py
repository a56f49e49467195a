"""TCIC on COCO, as the paper's text has it. The family's defaults are the rest."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config()
    config.xe.steps = 10_000
    config.rl.steps = 40_000
    return config
