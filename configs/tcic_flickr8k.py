"""TCIC sized for Flickr8k and a CPU."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config()
    config.data.loader = "auto"
    config.data.update(max_words=16, buckets=1)
    config.model.update(
        width=192, feed_forward=384, heads=6, encoder_layers=1, themes=4, dropout=0.2
    )
    config.model.graph_mask = "incident"
    config.loss.update(label_smoothing=0.1, reconstruction_weight=0.3, alignment_weight=3.0)
    config.loss.encoded_captions = 1
    config.xe.update(epochs=12, batch_size=20, learning_rate=2e-3, warmup=0.05, beta2=0.98)
    config.xe.update(weight_decay=0.1, clip_norm=1.0, average=0.1)
    config.rl.update(epochs=4, batch_size=20, learning_rate=2e-4, schedule="linear", warmup=0.03)
    config.rl.update(beta2=0.98, clip_norm=1.0, average=0.1)
    config.rl.update(samples=8, temperature=0.5, advantage="standardised")
    config.decode.update(length_penalty=0.7, batch_size=16, no_repeat_ngram_size=0)
    return config
