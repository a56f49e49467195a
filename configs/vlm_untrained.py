"""SmolVLM as it was published. The commands use this where they are given no --workdir."""

from ml_collections import ConfigDict

import vlm_jax


def get_config() -> ConfigDict:
    config = vlm_jax.get_config()
    # Left to begin its own answer, it writes paragraphs.
    config.model.update(rank=0, prompt="Title this photo.", lead_in="This is a photo of")
    config.decode.update(beam_size=3, length_penalty=0.7)
    config.data.max_words = 32
    config.xe.steps = config.rl.steps = 0
    return config
