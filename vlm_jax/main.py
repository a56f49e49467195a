"""Caption with SmolVLM as it is, or tune it on your own captions."""

import argparse

import vlm_jax
from caption_core.commands.main import run_verb

# It has no regions, scenes or concepts, and no word is unknown to it.
_OF_OTHER_FAMILIES = {
    "fit": ("regions", "grid", "detector", "detector-size", "min-count", "stopwords", "concepts"),
    **dict.fromkeys(["caption", "review", "serve"], ("detector",)),
    "explain": ("detector", "scene"),
}
HELPS = {
    f"{verb} --{flag}": argparse.SUPPRESS
    for verb, flags in _OF_OTHER_FAMILIES.items()
    for flag in flags
} | {"fit --encoder": "a SmolVLM's name or folder (HuggingFaceTB/SmolVLM-256M-Instruct)"}

if __name__ == "__main__":
    run_verb("python -m vlm_jax.main", __doc__, lambda: vlm_jax.FAMILY, helps=HELPS)
