"""Commands tune their process, and library calls leave it alone."""

import os
import pathlib
import zlib

import jax
import pytest
from jax._src.compilation_cache import compress_executable
from jax.experimental.compilation_cache import compilation_cache

import sfa_jax
from input_pipeline import UserError, process
from tests.support import finish, start_python, tiny_config


@pytest.fixture
def changes(monkeypatch, tmp_path):
    """What is set for the whole process, in one that has no cache of its own."""
    found = {}
    monkeypatch.setattr(pathlib.Path, "home", lambda: tmp_path / "home")
    monkeypatch.setattr(os, "environ", dict(os.environ))
    values = jax.config.values | {"jax_compilation_cache_dir": None}
    monkeypatch.setattr(type(jax.config), "values", values)
    monkeypatch.setattr(jax.config, "update", found.__setitem__)
    monkeypatch.setattr(process, "keep_freed_memory", lambda: found.update(malloc=True))
    monkeypatch.setattr(compilation_cache, "set_cache_dir", lambda path: found.update(cache=path))
    monkeypatch.setattr(compilation_cache, "reset_cache", lambda: None)
    return found


@pytest.mark.parametrize("case", ["one host", "several hosts", "no home to write in"])
def test_tuning(case, changes, tmp_path, monkeypatch):
    if case == "no home to write in":
        (tmp_path / "home").touch()
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: case == "several hosts")
    process.tune_process()
    assert (changes["malloc"], changes["jax_cpu_enable_async_dispatch"]) == (True, False)
    cache = str(tmp_path / "home/.cache/tcic-jax")
    assert changes.get("cache") == (cache if case == "one host" else None)


def test_commands_tune_and_library_calls_do_not(sfa_run, tiny_dataset, changes, command, tmp_path):
    sfa_jax.train(tiny_config("sfa", tiny_dataset), sfa_run).caption([tiny_dataset[0]])
    assert not changes
    command("sfa", "export", "--workdir", sfa_run, "--out", tmp_path / "out")
    assert {"malloc", "cache"} <= changes.keys()


def test_the_cache_drops_torn_entries_and_the_least_recently_used(tmp_path):
    whole = compress_executable(zlib.compress(bytes(range(256))))
    entries = {"unused": whole, "used": whole, "new": whole, "torn": whole[:-9], "empty": b""}
    for age, (name, content) in enumerate(entries.items(), start=1):
        (tmp_path / f"{name}-cache").write_bytes(content)
        os.utime(tmp_path / f"{name}-cache", (age, 10 - age))
    process.tidy_cache(tmp_path, limit=2 * len(whole))
    assert {path.name for path in tmp_path.glob("*-cache")} == {"used-cache", "new-cache"}
    (tmp_path / "later-cache").write_bytes(whole[:9])
    process.tidy_cache(tmp_path)
    assert not (tmp_path / "later-cache").exists()


# A second CPU backend, under another name, stands in for an accelerator.
ON_ANOTHER_PLATFORM = """
import sys, jax, jax.extend, numpy as np
from jaxlib import xla_client
from input_pipeline import UserError, process
jax.extend.backend.register_backend_factory("other", xla_client.make_cpu_client)
if sys.argv[1] == "started":
    jax.devices()
try:
    process.check_host_callbacks()
    print(jax.pure_callback(np.negative, np.float32(0), np.float32(2)))
except UserError as error:
    print(error)
"""


@pytest.mark.parametrize(("state", "said"), [("fresh", "-2.0"), ("started", "add ,cpu")])
def test_callbacks_work_where_jax_platforms_leaves_the_cpu_out(state, said):
    output, _ = finish(start_python("-c", ON_ANOTHER_PLATFORM, state, JAX_PLATFORMS="other"))
    assert said in output


def test_the_cpu_does_not_stand_in_for_a_platform_that_jax_skips(monkeypatch):
    jax.devices()
    monkeypatch.setattr(type(jax.config), "values", {"jax_platforms": "cuda"})
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    with pytest.raises(UserError, match="JAX cannot start"):
        process.open_devices()
