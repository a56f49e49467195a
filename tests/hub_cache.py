"""The tiny random models under the real ones' names, in a Hub's cache with no Hub behind it."""

from huggingface_hub import constants

import vlm_jax
from input_pipeline.photos.extractor import ENCODER
from tests.encoders.tiny import write_siglip
from tests.vlm.tiny import write_smolvlm

_COMMIT = "0123456789" * 4


def use_tiny_models(patch, cache):
    patch.setattr(constants, "HF_HUB_CACHE", str(cache))
    patch.setattr(constants, "HF_HUB_OFFLINE", True)
    for name, write in {ENCODER: write_siglip, vlm_jax.FAMILY.encoder: write_smolvlm}.items():
        folder = cache / f"models--{name.replace('/', '--')}"
        write(folder / "snapshots" / _COMMIT)
        (folder / "refs").mkdir()
        (folder / "refs/main").write_text(_COMMIT)
