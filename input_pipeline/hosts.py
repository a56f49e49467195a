"""`--distributed`: several hosts run one command, and each takes a share of the work.

They talk through `jax.distributed`'s key-value store, since a collective or a barrier would time
out while another host has hours of work left. JAX's heartbeat ends the others when one is killed.
"""

import argparse
import contextlib
import hashlib
import itertools
import json
import logging
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from input_pipeline.errors import UserError, log, some_of
from input_pipeline.outputs import new_file
from input_pipeline.process import tune_process

HOST_FLAGS = {"distributed", "coordinator", "process_count", "process_id"}
# A host that hears nothing from another for this long exits.
_HEARTBEAT_SECONDS = 30
_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_TO_APPEAR = 65  # NFS may remember for a minute that a folder was not there

Item = TypeVar("Item")


class Hosts:
    """All hosts must make the same calls in the same order. What they exchange must suit JSON."""

    def __init__(self, index: int = 0, count: int = 1, client: Any = None) -> None:
        self.index, self.count, self.is_lead = index, count, index == 0
        self._client, self._rounds = client, itertools.count()

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This host's. They are neighbours, which a shard or a Parquet file reads fastest."""
        start, stop = (len(items) * k // self.count for k in (self.index, self.index + 1))
        return items[start:stop]

    def gather(self, value: Any = None) -> list[Any]:
        """Each host's `value`, however long the last one takes to get here."""
        if self.count == 1:
            return [value]
        turn, values = f"tcic/{next(self._rounds)}", []
        self._client.key_value_set(f"{turn}/{self.index}/value", json.dumps(value))
        for host in range(self.count):
            while not (found := self._client.key_value_dir_get(f"{turn}/{host}/")):
                self._raise_any_failure()
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            values.append(json.loads(found[0][1]))
        return values

    def from_lead(self, compute: Callable[[], Any]) -> Any:
        """What the lead alone computes, while the others wait."""
        return self.gather(compute() if self.is_lead else None)[0]

    def watching(self, work: Iterable[Item]) -> Iterator[Item]:
        """`work`, until another host fails."""
        looked = time.monotonic()
        for item in work:
            yield item
            if self.count > 1 and time.monotonic() > looked + _SECONDS_BETWEEN_LOOKS:
                self._raise_any_failure()
                looked = time.monotonic()

    def check_same(self, what: str, value: Any) -> None:
        """Shares of unlike lists would miss some photos, and hold others twice."""
        if self.count > 1:
            digests = self.gather(hashlib.sha256(json.dumps(value).encode()).hexdigest())
            _refuse(f"the same {what}", [digest == digests[0] for digest in digests])

    def check_shared(self, folder: Path) -> None:
        if self.count > 1:
            probe = folder / self.from_lead(lambda: f".shared-{uuid.uuid4().hex}")
            try:
                self.from_lead(probe.touch)
                _refuse(f"what is written to {folder}", self.gather(_appears(probe)))
            finally:
                if self.is_lead:
                    probe.unlink(missing_ok=True)

    @contextlib.contextmanager
    def new_file(self, path: str | os.PathLike[str]) -> Iterator[Path]:
        """A resumable `new_file`, which the lead writes. All may use its scratch folder."""
        with contextlib.ExitStack() as stack:
            name = self.from_lead(lambda: str(stack.enter_context(new_file(path, resume=True))))
            self.check_shared(Path(name).parent)
            yield Path(name)

    def _raise_any_failure(self) -> None:
        for _, message in self._client.key_value_dir_get("tcic/failure/"):
            raise UserError(json.loads(message))


ALONE = Hosts()


def _appears(path: Path) -> bool:
    deadline = time.monotonic() + _SECONDS_TO_APPEAR
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return path.exists()


def _refuse(what: str, sees: Sequence[bool]) -> None:
    if others := [host for host, does in enumerate(sees) if not does]:
        raise UserError(
            f"Host {some_of(others)} does not see {what} as host 0 does. Run the same command on "
            "all hosts, with one shared file system at the same path."
        )


def add_host_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("several hosts, which share a file system").add_argument
    add("--distributed", action="store_true", help="share the work; run the command on each host")
    add("--coordinator", metavar="HOST:PORT", help="for --distributed, outside Slurm and TPU pods")
    add("--process-count", type=int, metavar="N", help="with --coordinator")
    add("--process-id", type=int, metavar="K", help="with --coordinator; 0 is on that host")


@contextlib.contextmanager
def joined(args: argparse.Namespace, share_accelerator: bool = True) -> Iterator[Hosts]:
    """Join the hosts that the flags name, and tune the process. All end, or fail, together."""
    given = [value is not None for value in (args.coordinator, args.process_count, args.process_id)]
    if any(given) and not (all(given) and args.distributed):
        raise UserError(
            "--coordinator, --process-count and --process-id go together, and with --distributed."
        )
    client = _connect(args) if args.distributed else None
    tune_process(share_accelerator=share_accelerator)
    if not client:
        yield ALONE
        return
    import jax

    hosts = Hosts(jax.process_index(), jax.process_count(), client)
    if not hosts.is_lead:
        log.setLevel(logging.WARNING)
    try:
        yield hosts
        hosts.gather()  # or the first to leave would end a lead that is still writing
    except BaseException as error:
        cause = error if isinstance(error, UserError) else repr(error)
        with contextlib.suppress(RuntimeError):  # only the first failure is kept
            client.key_value_set("tcic/failure/first", json.dumps(f"Host {hosts.index}: {cause}"))
        raise


def _connect(args: argparse.Namespace) -> Any:
    import jax
    from jax._src.distributed import global_state  # the store has no public name; Orbax does this

    # JAX's own handler would swallow a SIGTERM that came before the training loop's.
    jax.config.update("jax_enable_preemption_service", False)
    on_loopback = (args.coordinator or "").startswith(("127.", "localhost:", "[::1]"))
    try:
        jax.distributed.initialize(
            args.coordinator,
            args.process_count,
            args.process_id,
            cluster_detection_method="deactivate" if args.coordinator else None,
            # A host's own name may resolve to loopback, so only that is bound as given.
            coordinator_bind_address=args.coordinator if on_loopback else None,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except ValueError as error:
        raise UserError(
            f"--distributed found no cluster ({error}). Outside Slurm and TPU pods, also pass "
            "--coordinator, --process-count and --process-id."
        ) from None
    return global_state.client
