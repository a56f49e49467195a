"""TCIC's baseline: a plain Transformer over objects, the first row of the paper's Table 3."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config("tcic_coco")
    config.model.update(relations=False, themes=0, group_embeddings=False)
    config.loss.update(reconstruction_weight=0.0, alignment_weight=0.0)
    return config
