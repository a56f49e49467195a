import gc
import os
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["NO_GCE_CHECK"] = "true"  # TFDS must not look for a cloud
# Tiny models spend their time compiling: skip LLVM's optimisations, and share what is compiled
# between processes and runs. The CPU is asked for because tolerances here are float32's.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
_QUICK_COMPILING = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it does not know
    _QUICK_COMPILING += " --xla_cpu_use_fusion_emitters=false --xla_llvm_disable_expensive_passes"
    _QUICK_COMPILING += " --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", _QUICK_COMPILING)
_CACHE = Path(__file__).parents[1] / "build" / "compiled"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_CACHE))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
gc.set_threshold(50_000)  # tracing makes millions of objects, and few of them are in cycles

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.photos.studio", "tests.readers.files")
pytest_plugins = ["tests.fixtures"]


def pytest_sessionstart():
    from input_pipeline.process import tidy_cache

    if "PYTEST_XDIST_WORKER" not in os.environ:
        _CACHE.mkdir(parents=True, exist_ok=True)
        tidy_cache(_CACHE)  # some tests kill a process, which may tear an entry


def skip_or_fail(reason):
    """For a missing system program or heavy extra, which CI must have installed."""
    if os.environ.get("CAPTION_TEST_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real samples. Once it is named, a missing file fails its test."""
    if "CAPTION_TEST_DATA" not in os.environ:
        pytest.skip("set CAPTION_TEST_DATA to a folder of real samples to run this")
    return Path(os.environ["CAPTION_TEST_DATA"])
