"""SFA for thousands of photos of your own: about 10,000 captions and more."""

from ml_collections import ConfigDict

import sfa_jax


def get_config() -> ConfigDict:
    config = sfa_jax.get_config("sfa_flickr8k")
    config.update(word_vectors=True, matmul_precision="bfloat16")
    config.data.update(max_words=None, regions_per_image=28)
    config.model.update(standardise_features=True, project_regions=True, word_prior=128)
    config.model.scene_temperature = 4.0
    config.xe.epochs, config.rl.epochs = 9, 3
    config.decode.update(as_written=True, no_repeat_ngram_size=None)
    return config
