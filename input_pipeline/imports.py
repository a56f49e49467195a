"""Imports that wait until they are needed, and explain what is missing or does not fit."""

import contextlib
import functools
import importlib
import importlib.metadata
import os
import re
from collections.abc import Callable
from typing import Any

import lazy_loader

from input_pipeline.errors import UserError


class VersionError(UserError, ImportError):
    """The installed JAX and Flax do not work together."""


def require_flax() -> None:
    """Import Flax, which reaches into JAX's internals and so breaks with some of its releases."""
    try:
        importlib.import_module("flax.nnx")
    except ModuleNotFoundError as error:
        if error.name in ("jax", "flax"):
            raise
        raise _version_error(error) from None
    except (ImportError, AttributeError, TypeError, RuntimeError) as error:
        raise _version_error(error) from None


def _version_error(cause: Exception) -> VersionError:
    jax, flax = map(importlib.metadata.version, ("jax", "flax"))
    declared = importlib.metadata.requires("tcic-jax") or ()
    allowed = " ".join(f'"{line}"' for line in declared if re.match("(jax|flax)[<>]", line))
    reason = str(cause).partition("\n")[0].partition(" (")[0]
    return VersionError(
        f"JAX {jax} and Flax {flax} do not import together ({reason}). "
        f"Run: pip install --upgrade {allowed}"
    )


def configure_tensorflow() -> None:
    """Settings that it reads once, as it is imported. The user's own are kept."""
    # Otherwise TensorFlow warns of "starvation" whenever a batch waits for a compilation.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":  # JAX sets 1 when it is imported
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    # oneDNN announces itself at any log level, and TensorFlow computes nothing for us.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def import_tf_extra(module: str) -> Any:
    configure_tensorflow()
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"tf.data and TFDS need TensorFlow ({error}). Run: pip install "
            f"{module.replace('_', '-')}. Training does without it, under data.loader=numpy."
        ) from None


@functools.cache
def import_tensorflow() -> Any:
    tf = import_tf_extra("tensorflow")
    # The accelerators are JAX's. This fails only where the program has already used TensorFlow.
    with contextlib.suppress(RuntimeError):
        tf.config.set_visible_devices([], "GPU")
        tf.config.set_visible_devices([], "TPU")
    return tf


def lazy_names(package: str, file: str) -> tuple[Callable[[str], Any], Callable, list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, from the `__init__.pyi` beside `file`.

    Each name is imported on first use, so that --help need not wait for JAX.
    """
    load, listing, names = lazy_loader.attach_stub(package, file)

    def checked(name: str) -> Any:
        if name in names:
            require_flax()
        return load(name)

    return checked, listing, names
