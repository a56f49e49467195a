"""Spares a second start, or a resume, its compilations."""

from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from caption_core.runtime.devices import open_devices
from input_pipeline import UserError
from input_pipeline.json_files import check_writable


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent compilation cache, unless the user has set one up.

    Not across hosts, whose homes may differ: only process 0 writes the cache, and would then skip
    a compilation while the other GPU hosts wait for its share of the autotuning.
    """
    is_distributed = jax.distributed.is_initialized()
    if is_distributed and open_devices()[0].platform == "cpu" and jax.process_count() > 1:
        # With JAX 0.12.1, CPU hosts that start from a cache wait for ever in their first step.
        jax.config.update("jax_enable_compilation_cache", False)
    has_own = jax.config.values["jax_compilation_cache_dir"] is not None
    if has_own or is_distributed:
        return
    folder = Path.home() / ".cache" / "tcic-jax"
    try:
        check_writable(folder)
    except UserError:  # JAX would warn at every compilation
        return
    compilation_cache.set_cache_dir(str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()
