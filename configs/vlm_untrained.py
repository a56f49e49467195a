"""SmolVLM as it was published. The commands use this where they are given no --workdir."""

from ml_collections import ConfigDict

import vlm_jax


def get_config() -> ConfigDict:
    config = vlm_jax.get_config()
    config.model.rank = 0
    config.data.max_words = 32
    config.xe.steps = config.rl.steps = 0
    return config
