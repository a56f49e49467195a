"""TCIC sized for Flickr8k and a CPU."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config()
    config.data.update(max_words=18, buckets=2)
    config.model.update(
        width=192, feed_forward=384, heads=4, encoder_layers=1, themes=4, dropout=0.2
    )
    config.model.graph_mask = "incident"
    config.loss.update(label_smoothing=0.1, reconstruction_weight=0.2, alignment_weight=2.0)
    config.xe.update(epochs=8, batch_size=20, learning_rate=2e-3, warmup=0.05, beta2=0.98)
    config.xe.update(weight_decay=0.1, clip_norm=1.0, average=0.1)
    config.rl.update(epochs=3, batch_size=20, learning_rate=1.5e-4, warmup=0.03, average=0.1)
    config.decode.update(length_penalty=0.7)
    return config
