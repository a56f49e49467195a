"""Runs a tower on all of this host's devices, each on its own rows of a batch."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from input_pipeline.process import cpu_has_bfloat16, out_of_memory_hint, own_devices

_AMPERE, _VOLTA = 8, 7  # the first of NVIDIA's cards with fast bfloat16, and with fast float16


class Placement:
    def __init__(self, devices: Sequence[jax.Device] = (), dtype: DTypeLike | None = None) -> None:
        devices = devices or own_devices()
        self.count = len(devices)
        self.dtype = dtype or fastest_dtype(devices[0])
        # A CPU gains nothing by a batch. In bfloat16 each shape rounds in its own way, so there a
        # photo alone could get another caption than among others.
        is_cpu = devices[0].platform == "cpu"
        self.photos_at_once = self.count * (1 if is_cpu else 32)
        self.texts_at_once = self.count * (16 if is_cpu else 128)
        self._kind = devices[0].device_kind
        self._have_run: set[tuple[int, ...]] = set()
        mesh = Mesh(np.array(devices), ("rows",))
        self.whole = NamedSharding(mesh, PartitionSpec())
        self.by_rows = NamedSharding(mesh, PartitionSpec("rows"))

    def __str__(self) -> str:
        return f"{self.count} x {self._kind}" if self.count > 1 else self._kind

    def replicate(self, weight: np.ndarray) -> jax.Array:
        with out_of_memory_hint("The encoder does not fit: choose a smaller one with --encoder."):
            return jax.device_put(weight, self.whole)

    def run(self, tower: nnx.Module, *inputs: np.ndarray) -> Any:
        """The tower's outputs, which may still be under way."""
        rows = len(inputs[0])
        padding = self.count * _compiled_size(math.ceil(rows / self.count)) - rows
        padded = [np.pad(x, [(0, padding)] + [(0, 0)] * (x.ndim - 1), "edge") for x in inputs]
        with out_of_memory_hint("Lower --batch-size."):
            # Given inputs that are ready, a CPU works in this thread, whose freed memory is kept.
            outputs = apply(tower, *jax.block_until_ready(jax.device_put(padded, self.by_rows)))
            if (shape := padded[-1].shape) not in self._have_run:
                outputs.block_until_ready()  # so that a lack of memory shows here
                self._have_run.add(shape)
            return outputs[:rows] if padding else outputs


@jax.jit
def apply(tower: Any, *inputs: jax.Array) -> jax.Array:
    return tower(*inputs)


def fastest_dtype(device: jax.Device) -> DTypeLike:
    if jax.default_matmul_precision.value in ("float32", "highest"):
        return jnp.float32
    if device.platform == "tpu" or (device.platform == "cpu" and cpu_has_bfloat16()):
        return jnp.bfloat16
    generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
    if generation.isdigit() and int(generation) >= _VOLTA:
        return jnp.bfloat16 if int(generation) >= _AMPERE else jnp.float16
    return jnp.float32


def _compiled_size(rows: int) -> int:
    """1, 2, 4, or a multiple of 8: few programs are compiled, and few rows are wasted."""
    return next((size for size in (1, 2, 4) if size >= rows), rows + -rows % 8)
