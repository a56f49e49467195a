"""TCIC for a few hundred or thousand images, with as little as one caption each."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config()
    config.update(patience=4, min_epoch_steps=16, word_vectors=True, matmul_precision="bfloat16")
    config.data.update(max_words=None, buckets=1, regions_per_image=28)
    config.model.update(width=128, feed_forward=256, heads=4, encoder_layers=1, themes=4)
    config.model.update(graph_mask="incident", dropout=0.3, standardise_features=True)
    config.model.word_prior = 256
    config.loss.update(label_smoothing=0.1, reconstruction_weight=0.2, alignment_weight=2.0)
    config.loss.encoded_captions = 1
    config.xe.update(epochs=20, batch_size=32, learning_rate=3e-3, warmup=0.05, beta2=0.98)
    config.xe.update(weight_decay=0.1, clip_norm=1.0, average=0.1)
    config.rl.update(epochs=4, batch_size=32, learning_rate=2e-4, warmup=0.05)
    config.rl.update(beta2=0.98, clip_norm=1.0, average=0.1)
    config.rl.update(samples=8, temperature=0.5, advantage="standardised")
    config.decode.update(length_penalty=0.7)
    config.decode.as_written = True
    return config
