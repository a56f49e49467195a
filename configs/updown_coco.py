"""SFA's baseline: Up-Down (Anderson et al., 2018), with a plain query over regions alone."""

from ml_collections import ConfigDict

import sfa_jax


def get_config() -> ConfigDict:
    config = sfa_jax.get_config("sfa_coco")
    config.model.update(concepts=0, scenes="none", mean_feature=True)
    config.loss.first_head_weight = 0.0
    return config
