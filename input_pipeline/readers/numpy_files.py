"""NumPy's .npy and .npz files, read without running anything that a pickle in them names."""

import contextlib
import io
import pickle
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.readers.records import Arrays
from input_pipeline.readers.validation import MAX_ROW_BYTES

NPY_MAGIC, ZIP_MAGIC = b"\x93NUMPY", b"PK\x03\x04"


def load_arrays(path: Path, limit: int = MAX_ROW_BYTES) -> Arrays:
    """The arrays of an .npz by name, or that of an .npy under ""."""
    with _reading():
        _check_size(path.stat().st_size, limit)
        with path.open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            if isinstance(stored, np.ndarray):
                return {"": stored}
            _check_size(sum(member.file_size for member in stored.zip.infolist()), limit)
            return {name: np.asarray(stored[name]) for name in stored}


def load_pickled_dict(path: Path) -> dict[Any, Any]:
    """What `np.save` wrote for a dict, under Python 2 or 3."""
    with _reading():
        _check_size(path.stat().st_size, MAX_ROW_BYTES)
        if zipfile.is_zipfile(path):
            raise ValueError("it is an .npz archive, not an .npy file")
        file = io.BytesIO(path.read_bytes())
        np.lib.format.read_magic(file)
        if np.lib.format.read_array_header_1_0(file)[2] != np.dtype(object):
            raise ValueError("it holds a plain array, not a dictionary")
        (stored,) = _Unpickler(file, encoding="latin1").load().value
        return {key: getattr(value, "value", value) for key, value in stored.items()}


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damage surfaces in zipfile, zlib, tokenize, pickle and NumPy
        cause = "it holds pickled objects" if "allow_pickle" in str(error) else f"{error!s:.160}"
        raise ValueError(
            f"it cannot be read ({cause}). Download it again, or save it as plain arrays."
        ) from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"{size:,} bytes are past the limit of {limit:,}")


# NumPy trusts the state that a pickle gives it, so these stand in for its classes.
class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.value = np.dtype(object if code.startswith("O") else code)

    def __setstate__(self, state: tuple) -> None:
        self.value = self.value.newbyteorder(state[1])


class _Array:
    def __init__(self, *_: object) -> None:
        self.value: Any = None

    def __setstate__(self, state: tuple) -> None:
        shape, dtype, is_fortran, content = state[-4:]
        if dtype.value.hasobject:
            self.value = list(content)
        else:
            self.value = _values(dtype, content).reshape(shape, order="F" if is_fortran else "C")


def _values(dtype: _Dtype, content: str | bytes) -> np.ndarray:
    raw = content.encode("latin1") if isinstance(content, str) else content
    return np.frombuffer(raw, dtype.value)


_ADMITTED = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _Dtype,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda dtype, content: _values(dtype, content).item(),
    # How Python 3 spells bytes in the old protocol.
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),
    ("__builtin__", "bytes"): lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        admitted = _ADMITTED.get((module.replace("numpy._core", "numpy.core"), name))
        if admitted is None:
            raise ValueError(f"its pickle names {module}.{name}, and only arrays are admitted")
        return admitted
