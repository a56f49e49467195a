"""Train and evaluate SFA, two LSTMs with scene-factored attention."""

import sfa_jax
from caption_core.commands.main import run_verb

if __name__ == "__main__":
    run_verb("python -m sfa_jax.main", __doc__, lambda: sfa_jax.FAMILY)
