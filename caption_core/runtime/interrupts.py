"""Turns Ctrl-C and SIGTERM into a request to stop between two steps."""

import signal
import threading
from typing import Any, NoReturn

import jax

from caption_core.runtime.devices import of_all_hosts

# Hosts must stop at one step, and agreeing makes them wait for each other.
_STEPS_BETWEEN_VOTES = 10


class Interrupts:
    """A context. A second signal does what it would have done without it."""

    def __init__(self) -> None:
        self._received = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _receive(self, number: int, frame: object) -> None:
        self._received = number
        self.__exit__()

    def requested(self, step: int, last_chance: bool = False) -> bool:
        """With several hosts, a signal to any of them stops them all."""
        if jax.process_count() == 1:
            return bool(self._received)
        if step % _STEPS_BETWEEN_VOTES and not last_chance:
            return False
        agreed = max(of_all_hosts(self._received))
        self._received = agreed or self._received
        return bool(agreed)

    def stop(self) -> NoReturn:
        if self._received == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + self._received)
