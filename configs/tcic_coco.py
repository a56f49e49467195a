"""TCIC on COCO, as the paper's text has it. The family's defaults are the rest."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config()
    config.data.loader = "auto"
    config.xe.steps = 10_000
    config.rl.steps = 40_000
    config.decode.no_repeat_ngram_size = 0  # the paper's search has no such rule
    return config
