"""A user's mistake, and how the commands report it."""

import contextlib
import logging
import sys
from collections.abc import Iterator, Sequence

log = logging.getLogger("captioning")


class UserError(Exception):
    """Something the user can mend. The message names the file or key, the cause and the cure."""


def some_of(items: Sequence[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


class _Stderr(logging.StreamHandler):
    """Follows `sys.stderr`, which a program may redirect between two calls."""

    stream = property(lambda self: sys.stderr, lambda self, _: None)


def log_to_stderr() -> None:
    """Show our messages, unless the program has given our logger a handler of its own."""
    if not log.handlers:
        log.addHandler(_Stderr())
        log.setLevel(logging.INFO)
        log.propagate = False


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Turn mistakes into a short message and exit status 2."""
    log_to_stderr()
    try:
        yield
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
