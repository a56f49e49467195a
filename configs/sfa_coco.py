"""SFA on COCO, as the paper has it: the family's defaults."""

from ml_collections import ConfigDict

import sfa_jax


def get_config() -> ConfigDict:
    config = sfa_jax.get_config()
    config.data.loader = "auto"
    config.decode.no_repeat_ngram_size = 0  # the paper's search has no such rule
    return config
