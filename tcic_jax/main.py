"""Train and evaluate TCIC, a Transformer with theme nodes over scene graphs."""

import tcic_jax
from caption_core.commands.main import run_verb

if __name__ == "__main__":
    run_verb("python -m tcic_jax.main", __doc__, lambda: tcic_jax.FAMILY)
