"""Loads a transformers model from a folder, quietly, and without running any code of its own."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from input_pipeline.errors import UserError, some_of


def best_device() -> str:
    return str(torch.accelerator.current_accelerator(check_available=True) or "cpu")


def load_model(auto_class: Any, folder: Path, role: str, device: str) -> tuple[Any, Any]:
    """The model and its image processor."""
    with loading(folder, role):
        model, report = auto_class.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        )
        # A classifier's checkpoint may lack the pooler, which we do not use.
        if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
            raise ValueError(f"it has no weights for {some_of(missing, 2)}")
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    with _out_of_memory_hint(f"The {role} does not fit."):
        return model.to(device), processor


@contextlib.contextmanager
def running() -> Iterator[None]:
    with torch.inference_mode(), _out_of_memory_hint("Lower --batch-size."):
        yield


@contextlib.contextmanager
def loading(folder: Path, role: str) -> Iterator[None]:
    """Without transformers' progress bars and its notes on weights that go unused."""
    settings = transformers.logging
    level, has_bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # from transformers, timm, safetensors or the tokenizer
        cause = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is never run"
        raise UserError(
            f"{folder} cannot be loaded as the {role} ({cause:.200}). Check --{role}."
        ) from error
    finally:
        settings.set_verbosity(level)
        if has_bars:
            settings.enable_progress_bar()


@contextlib.contextmanager
def _out_of_memory_hint(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(
            f"PyTorch ran out of GPU memory. {advice} If JAX is using the same GPU, it holds 75% "
            "of it, unless it is started with XLA_PYTHON_CLIENT_PREALLOCATE=false."
        ) from None
