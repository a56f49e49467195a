"""Settings of the whole process, which commands make and library calls leave alone."""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib
import os
import platform
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from input_pipeline.errors import UserError

if TYPE_CHECKING:
    import jax

CACHE_BYTES = 2**30
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def tune_process(*, share_accelerator: bool = True, cache: bool = True) -> None:
    """Set this process up for speed, as the commands do. Call it before any work with JAX.

    Compiled programs are kept in ~/.cache/tcic-jax, unless JAX has been given a cache. On a CPU,
    freed memory is kept for the next step.

    Args:
      share_accelerator: Take GPU memory as it is needed, and not 75% at once.
      cache: False compiles everything afresh.
    """
    import jax

    atexit.register(gc.freeze)  # the last collection would walk all of JAX's objects
    if share_accelerator:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # A CPU's step then takes its scratch space in the calling thread, whose memory is kept.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if open_devices()[0].platform == "cpu":
        keep_freed_memory()
    # Only one host writes a cache, and would skip a compilation for which the others wait.
    has_cache = jax.config.values["jax_compilation_cache_dir"] is not None
    if cache and not has_cache and not jax.distributed.is_initialized():
        with contextlib.suppress(OSError):  # a home that is full or read-only does without
            _keep_compiled_programs(Path.home() / ".cache" / "tcic-jax")


def open_devices() -> list["jax.Device"]:
    """Start JAX's backend, if nothing has yet. It fails on a TPU that another process holds."""
    import jax

    asked = jax.config.values["jax_platforms"]
    try:
        devices = _start_with_cpu(asked) if asked and "cpu" not in asked else jax.devices()
    except RuntimeError as error:
        raise UserError(
            f"JAX cannot start: {error}\nIf a training run or a notebook holds the accelerator, "
            "stop it, or set JAX_PLATFORMS=cpu to work on the CPU beside it."
        ) from None
    if devices[0].platform == "cpu" and jax.process_count() > 1:
        # With JAX 0.12.1, CPU hosts that start from a cache wait for ever in their first step.
        jax.config.update("jax_enable_compilation_cache", False)
    return devices


def own_devices() -> list["jax.Device"]:
    """Those of this host."""
    return [d for d in open_devices() if d.process_index == d.client.process_index()]


def _start_with_cpu(platforms: str) -> list["jax.Device"]:
    """`jax.pure_callback` needs the CPU's backend, which JAX_PLATFORMS=cuda or tpu leaves out."""
    import jax

    jax.config.update("jax_platforms", f"{platforms},cpu")
    try:
        return jax.devices(platforms.split(",")[0])  # by name, so that the CPU cannot stand in
    finally:
        jax.config.update("jax_platforms", platforms)


def check_host_callbacks() -> None:
    """For a program that started JAX itself, before `open_devices` could."""
    import jax

    open_devices()
    try:
        jax.local_devices(backend="cpu")
    except RuntimeError:
        raise UserError(
            "JAX was started without its CPU backend, which rewards in Python and a sub-word "
            "model's rules need. Unset JAX_PLATFORMS, or add ,cpu to it."
        ) from None


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Whether it multiplies in bfloat16, as AMD's have since Zen 4 and recent Xeons do."""
    facts = Path("/proc/cpuinfo")
    return facts.exists() and "avx512_bf16" in facts.read_text()


@contextlib.contextmanager
def out_of_memory_hint(cure: str) -> Iterator[None]:
    import jax

    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
            raise
        raise UserError(f"The device is out of memory. {cure}") from error


def keep_freed_memory() -> None:
    """Have glibc keep the main thread's large blocks, which spares each step their page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _keep_compiled_programs(folder: Path) -> None:
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    folder.mkdir(parents=True, exist_ok=True)
    tidy_cache(folder)
    compilation_cache.set_cache_dir(str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()


def tidy_cache(folder: Path, limit: int = CACHE_BYTES) -> None:
    """Drop torn entries, which JAX never replaces, and the least recently used beyond `limit`.

    JAX's own limit reads every entry's time at each compilation, and fails for ever if one is lost.
    """
    stamp = folder / "checked"
    checked = stamp.stat().st_mtime if stamp.exists() else 0
    entries = {path: path.stat() for path in folder.glob("*-cache")}
    for path in sorted(entries, key=lambda path: -entries[path].st_atime):
        try:
            if entries[path].st_mtime >= checked:
                _decompress(path.read_bytes())
        except Exception:  # zlib's error, or that of whichever zstd is installed
            path.unlink(missing_ok=True)
            continue
        if (limit := limit - entries[path].st_size) < 0:
            path.unlink(missing_ok=True)
    stamp.write_text("Entries older than this file are whole.\n")


def _decompress(entry: bytes) -> bytes:
    """JAX writes zstd where it can import that, and otherwise zlib."""
    if not entry.startswith(_ZSTD_MAGIC):
        return zlib.decompress(entry)
    zstd = "compression.zstd" if sys.version_info >= (3, 14) else "zstandard"
    return bytes(importlib.import_module(zstd).decompress(entry))
