"""Files that only TensorFlow's file systems reach, such as those in a gs:// bucket."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError, log
from input_pipeline.imports import GCS_BLOCK_SIZE, import_tensorflow
from input_pipeline.json_files import Location


def is_url(path: object) -> bool:
    return bool(re.match(r"\w\w+://", str(path)))


def locate(path: str | os.PathLike[str]) -> Location:
    """A `RemotePath` for a URL, and a `Path` for all else."""
    if not is_url(path):
        return Path(path).expanduser()
    import_tensorflow()
    if str(path).startswith("gs://") and GCS_BLOCK_SIZE not in os.environ:
        log.warning(
            "warning: TensorFlow was imported first, and will fetch 64 MB for each image that it "
            f"reads from {path}. Set {GCS_BLOCK_SIZE}=0 before importing it."
        )
    return RemotePath(str(path).rstrip("/"))


@contextlib.contextmanager
def reaching(path: object) -> Iterator[None]:
    """Turn the errors of TensorFlow's file systems into messages that name `path`."""
    errors = import_tensorflow().errors
    failure = errors.OpError  # a loader may be closed at exit, when the module is already emptied
    try:
        yield
    except failure as error:
        cause = re.sub(r"\{\{.*?\}\} ?|\s*\[\[.*| ?\[Op:.*", "", error.message, flags=re.DOTALL)
        if isinstance(error, errors.DataLossError | errors.InvalidArgumentError):
            raise UserError(f"{path} is damaged ({cause}). Copy the dataset again.") from None
        raise UserError(
            f"TensorFlow cannot reach {path} ({cause}). Check the name, the network and your "
            "access to it."
        ) from None


@dataclasses.dataclass(frozen=True, order=True)
class RemotePath:
    """As much of `pathlib.Path` as a dataset needs. epath knows only four of the schemes."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __fspath__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(f"{self.url}/{name.rstrip('/')}")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def resolve(self) -> "RemotePath":
        return self

    def exists(self) -> bool:
        return self._call("exists")

    def is_dir(self) -> bool:
        return self._call("isdir")

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def iterdir(self) -> Iterator["RemotePath"]:
        return (self / name for name in self._call("listdir"))

    def read_bytes(self) -> bytes:
        if not self.exists():
            raise FileNotFoundError(f"{self} is missing")
        with self.open("rb") as file:
            return file.read()

    @contextlib.contextmanager
    def open(self, mode: str) -> Iterator[Any]:
        with reaching(self), self._call("GFile", mode) as file:
            yield file

    def _call(self, function: str, *arguments: str) -> Any:
        with reaching(self):
            return getattr(import_tensorflow().io.gfile, function)(self.url, *arguments)
