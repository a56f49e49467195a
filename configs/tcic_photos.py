"""TCIC for thousands of photos of your own: about 10,000 captions and more."""

from ml_collections import ConfigDict

import tcic_jax


def get_config() -> ConfigDict:
    config = tcic_jax.get_config("tcic_flickr8k")
    config.data.loader = "numpy"  # TensorFlow's import would cost more than it saves
    config.update(word_vectors=True, matmul_precision="bfloat16")
    config.data.update(max_words=None, regions_per_image=28)
    config.model.standardise_features = True
    config.decode.update(as_written=True, no_repeat_ngram_size=None, rl_length_penalty=1.0)
    return config
