"""TCIC on COCO, with the settings of the authors' released scripts."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config("tcic_coco")
    config.model.update(
        width=512, feed_forward=1024, graph_mask="incident", label_embeddings="auto"
    )
    config.loss.update(reconstruction_weight=0.1, alignment_weight=100.0)
    config.xe.update(batch_size=544, learning_rate=5e-4, beta2=0.98, clip_norm=0.1)
    # Their RL loss is a mean over tokens and ours over captions, so their clip of 1 is our 11.
    config.rl.update(learning_rate=1e-5, warmup=0.01, beta2=0.98, clip_norm=11.0)
    return config
