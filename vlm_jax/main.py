"""Caption with SmolVLM as it is, or tune it on your own captions."""

import vlm_jax
from caption_core.commands.main import run_verb

if __name__ == "__main__":
    run_verb("python -m vlm_jax.main", __doc__, lambda: vlm_jax.FAMILY)
