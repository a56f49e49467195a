"""Paths in buckets, which `etils.epath` and fsspec reach."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from etils.epath import backend, gpath

from input_pipeline.errors import UserError
from input_pipeline.json_files import Location

_SCHEMES = ("gs", "s3", "az", "hf")  # those that epath knows
_ASKING_THE_BUCKET = (
    *("exists", "is_dir", "iterdir", "stat", "read_bytes"),
    *("write_bytes", "mkdir", "unlink", "replace", "rename", "rmtree"),
)


class BucketError(UserError, OSError):
    """Each kind of bucket has errors of its own, and few of them are `OSError`s."""


def _reached(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(path: object, *arguments: Any, **options: Any) -> Any:
        with reaching(path):
            found = method(path, *arguments, **options)
            return iter(list(found)) if isinstance(found, Iterator) else found

    return call


class _BucketPath(gpath.PosixGPath):
    """An `epath.Path` whose failures are `BucketError`s. What it opens needs `reaching`."""

    _backend = backend.fsspec_backend  # left alone, epath goes through any TensorFlow that it finds


for _name in _ASKING_THE_BUCKET:
    setattr(_BucketPath, _name, _reached(getattr(gpath.PosixGPath, _name)))


def is_url(path: object) -> bool:
    return bool(re.match(r"\w\w+://", str(path)))


def locate(path: str | os.PathLike[str]) -> Location:
    """An `epath.Path` for a URL. All else is a `Path`: epath takes a local /gs/ for a bucket."""
    text = os.fspath(path).removeprefix("file://")
    if not is_url(text):
        return Path(text).expanduser()
    scheme, _, rest = text.partition("://")
    scheme = "gs" if scheme == "gcs" else scheme
    if scheme not in _SCHEMES:
        known = ", ".join(f"{name}://" for name in _SCHEMES)
        raise UserError(f"{path} cannot be reached. Give a local path, or one in {known}.")
    return _BucketPath(f"{scheme}://{rest}")


@contextlib.contextmanager
def reaching(path: object) -> Iterator[None]:
    """If `path` is in a bucket, turn the bucket's errors into a message that names it."""
    try:
        yield
    except (UserError, FileNotFoundError):
        raise
    except Exception as error:
        if not is_url(path):
            raise
        raise BucketError(
            f"{path} cannot be reached ({type(error).__name__}: {error!s:.300}). Check the name, "
            "the network and your access to it."
        ) from error
