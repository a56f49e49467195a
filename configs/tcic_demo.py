"""A small TCIC on the synthetic toy world, where the verb follows from a relation."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config()
    config.data.path = "synthetic:toy"
    config.data.update(max_words=10, buckets=1)
    config.model.update(
        width=64, feed_forward=128, heads=4, encoder_layers=2, themes=4, dropout=0.1
    )
    config.model.graph_mask = "incident"
    config.loss.update(label_smoothing=0.1, alignment_weight=1.0)
    config.xe.update(epochs=6, batch_size=32, learning_rate=4e-3)
    config.rl.update(epochs=1, batch_size=32, learning_rate=2e-4)
    config.eval_every = 200
    return config
