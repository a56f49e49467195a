"""A pretrained model's weights, in one safetensors file or in several, read one at a time."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors

from input_pipeline.errors import UserError
from input_pipeline.json_files import read_json

Config = TypeVar("Config")

_WEIGHTS = "model.safetensors"


class Tensors:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file_of = self._index()
        self.names = self._file_of.keys()

    def read(self, name: str) -> np.ndarray:
        # Opened each time, since the pages read from an open file count as the process's memory.
        with self._opened(self._path_of(name)) as file:
            return file.get_tensor(name)

    def rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        """[*rows.shape, width]. Only these rows of the table are read."""
        distinct, places = np.unique(rows, return_inverse=True)
        with self._opened(self._path_of(name)) as file:
            table = file.get_slice(name)
            return np.concatenate([table[row : row + 1] for row in distinct.tolist()])[places]

    def refusal(self, cause: object) -> UserError:
        return UserError(
            f"{self.folder} cannot be loaded as the encoder ({cause}). Check --encoder."
        )

    def _index(self) -> dict[str, Path]:
        whole, index = self.folder / _WEIGHTS, self.folder / f"{_WEIGHTS}.index.json"
        if index.exists() and not whole.exists():
            return {key: self.folder / file for key, file in read_json(index)["weight_map"].items()}
        with self._opened(whole) as file:
            return dict.fromkeys(file.keys(), whole)

    def _path_of(self, name: str) -> Path:
        if name not in self._file_of:
            raise self.refusal(f"it has no weights for {name}")
        return self._file_of[name]

    @contextlib.contextmanager
    def _opened(self, path: Path) -> Iterator[Any]:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                yield file
        except (safetensors.SafetensorError, OSError) as error:
            raise self.refusal(f"{path.name}: {error}") from error


def config_from(kind: type[Config], settings: Mapping[str, Any]) -> Config:
    """A dataclass of those of transformers' `settings` that it has fields for."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: settings[name] for name in names & settings.keys()})
