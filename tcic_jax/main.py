"""Train and evaluate TCIC, a Transformer with theme nodes over scene graphs."""

import tcic_jax
from caption_core.commands.main import main

if __name__ == "__main__":
    main("python -m tcic_jax.main", __doc__, lambda: tcic_jax.FAMILY)
