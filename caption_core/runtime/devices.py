"""Where arrays live, and how one pure function runs on every device."""

import collections
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from input_pipeline import UserError
from input_pipeline.data.batch import local_rows
from input_pipeline.process import open_devices

AXIS = "data"
_BATCHES_AHEAD = 2
_MESSAGE_BYTES = 4096


class Devices:
    """Data parallelism over all devices: batches are split by row, and all else is replicated.

    Under "jit", a function runs in a `shard_map` over a mesh. Either way each device runs the
    function on its own rows, so its loops end when its own captions do. Given only one host's
    `devices`, it needs nothing of the other hosts.
    """

    def __init__(
        self, parallelism: str = "jit", count: int | None = None, devices: Sequence[jax.Device] = ()
    ) -> None:
        self._devices = list(devices or open_devices())[:count]
        self._pmap = parallelism == "pmap"
        self.count, self.hosts = len(self._devices), len({d.process_index for d in self._devices})
        self.host = jax.process_index() if self.hosts > 1 else 0
        self._mesh = Mesh(np.array(self._devices), (AXIS,))
        self._local = self._mesh.local_devices

    def __str__(self) -> str:
        hosts = f" on {self.hosts} hosts" if self.hosts > 1 else ""
        return f"{self.count} x {self._devices[0].device_kind}{hosts}"

    def compile(self, function: Callable, donate: bool = False) -> Callable:
        """`function(shared, batch, *more_shared)` must return the same on every device."""
        donated = (0,) if donate else ()
        if self._pmap:
            return jax.pmap(function, AXIS, devices=self._devices, donate_argnums=donated)

        def on_mesh(shared: Any, batch: Any, *more: Any) -> Any:
            whole, split = PartitionSpec(), PartitionSpec(AXIS)
            # With check_vma, grad would add a psum of its own to the step's.
            return jax.shard_map(
                function,
                mesh=self._mesh,
                in_specs=(whole, split, *[whole] * len(more)),
                out_specs=whole,
                check_vma=False,
            )(shared, batch, *more)

        on_mesh.__name__ = function.__name__  # for profiles and compilation logs
        return jax.jit(on_mesh, donate_argnums=donated)

    def replicate(self, tree: Any) -> Any:
        def place(x: Any) -> jax.Array:
            x = np.array(x)  # a copy, which a step is free to overwrite
            if self._pmap:
                return self._stack(np.broadcast_to(x, (len(self._local), *x.shape)))
            return self._on_mesh(x, PartitionSpec())

        return jax.tree.map(place, tree)

    def shard(self, batch: Any) -> Any:
        """Spread this host's rows over its devices."""

        def place(x: np.ndarray) -> jax.Array:
            if self._pmap:
                return self._stack(np.stack(np.split(x, len(self._local))))
            return self._on_mesh(x, PartitionSpec(AXIS))

        return jax.tree.map(place, batch)

    def rows_of(self, batch_size: int, parts: int = 1) -> range:
        """This host's rows of a global batch that each device takes in `parts`."""
        return local_rows(batch_size, self.count * parts, self.host, self.hosts)

    def prefetch(self, batches: Iterator[Any]) -> Iterator[Any]:
        """`shard` of each batch. A thread copies the next ones while the devices work."""

        def place_next() -> Any:
            return self.shard(next(batches, None))

        with ThreadPoolExecutor(1) as thread:
            ahead = collections.deque(thread.submit(place_next) for _ in range(_BATCHES_AHEAD))
            while (batch := ahead.popleft().result()) is not None:
                ahead.append(thread.submit(place_next))
                yield batch

    def fetch(self, tree: Any) -> Any:
        """A NumPy copy of replicated arrays."""
        shards = jax.device_get(jax.tree.map(lambda x: x.addressable_data(0), tree))
        return jax.tree.map(lambda x: np.array(x[0] if self._pmap else x), shards)

    def _on_mesh(self, x: np.ndarray, spec: PartitionSpec) -> jax.Array:
        shape = (len(x) * self.hosts, *x.shape[1:]) if len(spec) else x.shape
        return jax.make_array_from_process_local_data(NamedSharding(self._mesh, spec), x, shape)

    def _stack(self, x: np.ndarray) -> jax.Array:
        local_mesh = Mesh(np.array(self._local), (AXIS,))
        return jax.device_put(x, NamedSharding(local_mesh, PartitionSpec(AXIS)))


def is_lead_host() -> bool:
    """The lead host alone writes logs and results."""
    open_devices()
    return jax.process_index() == 0


def wait_for_all_hosts(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def from_lead_host(compute: Callable[[], Any], outline: Any) -> Any:
    """The arrays that the lead alone computes, of `outline`'s shapes. Its failure is everyone's."""
    if jax.process_count() == 1:
        return compute()
    blanks = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), outline)
    try:
        arrays = compute() if is_lead_host() else blanks
    except Exception as error:
        _text_of_lead(str(error) or repr(error))
        raise
    if failure := _text_of_lead(""):
        raise UserError(f"On the first host: {failure}")
    arrays = jax.tree.map(lambda x, like: np.asarray(x, like.dtype), arrays, outline)
    return multihost_utils.broadcast_one_to_all(arrays)


def _text_of_lead(text: str) -> str:
    padded = text.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
    codes = multihost_utils.broadcast_one_to_all(np.array(list(padded), np.int32))
    return bytes(codes.tolist()).decode(errors="replace").rstrip()


def of_all_hosts(value: int) -> set[int]:
    """The values that the hosts give."""
    return set(multihost_utils.process_allgather(np.int32(value)).ravel().tolist())
