"""SmolVLM with LoRA, for a few hundred or thousand images, with as little as one caption each."""

from ml_collections import ConfigDict

import vlm_jax


def get_config() -> ConfigDict:
    config = vlm_jax.get_config()
    # Validation chooses the length, so the rate stays level, and an average does its decay's work.
    config.update(patience=2, log_every=10, min_epoch_steps=20)
    config.xe.update(epochs=10, batch_size=8, learning_rate=7e-4, warmup=0.02, average=0.07)
    config.xe.update(beta2=0.98, clip_norm=1.0, trial=0.4)
    config.rl.update(epochs=1, trial=0.4, batch_size=8, learning_rate=2e-4, warmup=0.05)
    config.rl.update(
        beta2=0.98, clip_norm=1.0, samples=5, temperature=0.7, advantage="standardised"
    )
    config.decode.update(beam_size=3, length_penalty=0.7)
    return config
