"""Keeps each contender in a process of its own, with its own threads, heap and peak memory."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.speed.work import Contender
from input_pipeline.process import keep_freed_memory

_LEAST_SECONDS = 0.5  # a quick call is repeated for this long, and its times averaged
_held: list[Contender] = []


class Worker(ProcessPoolExecutor):
    def __init__(self) -> None:
        # A spawned process would start with its parent's peak memory as its own.
        super().__init__(1, multiprocessing.get_context("forkserver"), initializer=_start)

    def call(self, function: Callable, *arguments: Any) -> Any:
        return self.submit(function, *arguments).result()


def _start() -> None:
    sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115  # the peer prints at every step
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # both sides share the device
    keep_freed_memory()  # we do so on a CPU, and it helps the peer too


def set_up(build: Callable[..., Contender], *arguments: Any) -> dict[str, Any]:
    """Two calls warm it up: the first makes the optimiser's state, and the second reuses memory."""
    _held.append(build(*arguments))
    for _ in range(2):
        _held[0].run()
    return _held[0].facts


def seconds_a_call() -> float:
    began, calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < _LEAST_SECONDS:
        _held[0].run()
        calls += 1
    return seconds / calls


def profile(folder: Path) -> None:
    import jax

    with jax.profiler.trace(folder, create_perfetto_trace=True):
        _held[0].run()


def peak_bytes() -> int:
    return _held[0].device_peak() or process_peak_bytes()


def process_peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
