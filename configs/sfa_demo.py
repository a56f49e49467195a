"""A small SFA on the synthetic toy world, where the scene decides which animal is named."""

from ml_collections import ConfigDict

import sfa_jax


def get_config() -> ConfigDict:
    config = sfa_jax.get_config()
    config.data.path = "synthetic:toy"
    config.data.update(max_words=10, buckets=1)
    config.model.update(
        hidden_size=64, embedding_size=32, attention_size=64, concepts=8, dropout=0.1
    )
    config.xe.update(epochs=8, batch_size=32, learning_rate=8e-3, schedule="linear", warmup=0.05)
    config.rl.update(epochs=1, batch_size=32, learning_rate=2e-4)
    config.eval_every = 200
    return config
