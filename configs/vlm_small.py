"""SmolVLM with LoRA, for a few hundred or thousand images, with as little as one caption each."""

from ml_collections import ConfigDict

import vlm_jax


def get_config() -> ConfigDict:
    config = vlm_jax.get_config()
    config.update(patience=2, log_every=10, eval_every=500)
    config.xe.update(epochs=2, batch_size=8, learning_rate=5e-4, schedule="linear", warmup=0.1)
    config.xe.update(beta2=0.98, clip_norm=1.0)
    config.rl.update(epochs=1, batch_size=8, learning_rate=2e-4, schedule="linear", warmup=0.1)
    config.rl.update(
        beta2=0.98, clip_norm=1.0, samples=5, temperature=0.7, advantage="standardised"
    )
    config.decode.update(beam_size=3, length_penalty=0.7)
    return config
