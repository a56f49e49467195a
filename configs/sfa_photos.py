"""SFA for thousands of photos of your own: about 10,000 captions and more."""

from ml_collections import ConfigDict

import sfa_jax


def get_config() -> ConfigDict:
    config = sfa_jax.get_config("sfa_flickr8k")
    config.data.loader = "numpy"  # TensorFlow's import would cost more than it saves
    config.update(word_vectors=True, matmul_precision="bfloat16")
    config.data.update(max_words=None, regions_per_image=28)
    config.model.update(standardise_features=True, first_as_mean=True, scene_temperature=8.0)
    config.model.update(word_prior=256, region_length=0.2 * 768**0.5)  # a fifth of SigLIP's
    config.xe.learning_rate, config.rl.epochs = 3e-3, 3
    config.decode.update(as_written=True, no_repeat_ngram_size=None)
    return config
