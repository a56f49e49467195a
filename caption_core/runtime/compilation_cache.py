"""Spares a second start, or a resume, its compilations."""

from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent compilation cache, unless the user has set one up."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        compilation_cache.set_cache_dir(str(Path.home() / ".cache" / "tcic-jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()
