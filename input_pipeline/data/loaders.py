"""Two ways to map a batch function over step numbers, ahead of the training loop."""

import collections
import contextlib
import os
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor

from input_pipeline.data.batch import Batch
from input_pipeline.errors import UserError

_WORKERS = 2
_BATCHES_AHEAD = 4


def numpy_loader(batch_at: Callable[[int], Batch], steps: range) -> Generator[Batch, None, None]:
    with ThreadPoolExecutor(_WORKERS) as pool:
        ahead: collections.deque[Future[Batch]] = collections.deque()
        for step in steps:
            ahead.append(pool.submit(batch_at, step))
            if len(ahead) > _BATCHES_AHEAD:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def quiet_tensorflow() -> None:
    """Before its import: keep back lines that no user can act on, unless they are asked for."""
    # Otherwise TensorFlow warns of "starvation" whenever a batch waits for a compilation.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":  # JAX sets 1 when it is imported
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    # oneDNN announces itself at any log level, and TensorFlow computes nothing for us.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def tf_data_loader(batch_at: Callable[[int], Batch], steps: range) -> Generator[Batch, None, None]:
    quiet_tensorflow()
    try:
        import tensorflow as tf
    except ImportError as error:
        raise UserError(
            f"The tf.data loader needs TensorFlow ({error}). Install it, or set data.loader=numpy."
        ) from None
    # The accelerators are JAX's. This fails only where the program has already used TensorFlow.
    with contextlib.suppress(RuntimeError):
        tf.config.set_visible_devices([], "GPU")
        tf.config.set_visible_devices([], "TPU")

    # Only step numbers pass through TensorFlow, which would copy each batch on its way.
    ready: dict[int, Batch] = {}

    def prepare(step: int) -> int:
        ready[int(step)] = batch_at(int(step))
        return step

    def load(step: tf.Tensor) -> tf.Tensor:
        return tf.numpy_function(prepare, [step], tf.int64)

    batches = (
        tf.data.Dataset.range(steps.start, steps.stop)
        .map(tf.autograph.experimental.do_not_convert(load), _WORKERS, deterministic=True)
        .prefetch(_BATCHES_AHEAD)
    )
    # An iterator that outlives the interpreter hangs its exit: its threads wait to call Python.
    held = [batches.as_numpy_iterator()]
    release = weakref.finalize(load, held.clear)
    try:
        while held and (step := next(held[0], None)) is not None:
            yield ready.pop(int(step))
    finally:
        release()
        ready.clear()


LOADERS = {"tf.data": tf_data_loader, "numpy": numpy_loader}
