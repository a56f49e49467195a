"""SFA on COCO, as the paper has it: the family's defaults."""

from ml_collections import ConfigDict

import sfa_jax


def get_config() -> ConfigDict:
    return sfa_jax.get_config()
