"""Two ways to load one host's rows of a plan's batches, ahead of the training loop."""

import collections
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from input_pipeline.data.batch import Batch
from input_pipeline.data.order import BatchPlan
from input_pipeline.data.remote import reaching
from input_pipeline.imports import import_tensorflow

_WORKERS = 2
_BATCHES_AHEAD = 4
# The order is worked out for this many steps at a time, so a long stage starts as soon as a short.
_STEPS_A_TABLE = 4096


def numpy_loader(plan: BatchPlan, steps: range, rows: range) -> Generator[Batch, None, None]:
    with ThreadPoolExecutor(_WORKERS) as pool:
        ahead: collections.deque[Future[Batch]] = collections.deque()
        for step in steps:
            ahead.append(pool.submit(plan.batch, step, rows))
            if len(ahead) > _BATCHES_AHEAD:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def tensor_batches(plan: BatchPlan, rows: range) -> Any:
    import_tensorflow()
    from input_pipeline.data.tf_batches import TensorBatches

    return TensorBatches(plan, rows)


def tf_data_loader(plan: BatchPlan, steps: range, rows: range) -> Generator[Batch, None, None]:
    """The arrays are read-only views of TensorFlow's."""
    batches = tensor_batches(plan, rows)
    with reaching(plan.dataset.path):
        for first in range(0, len(steps), _STEPS_A_TABLE):
            yield from batches.of(steps[first : first + _STEPS_A_TABLE]).as_numpy_iterator()


LOADERS = {"tf.data": tf_data_loader, "numpy": numpy_loader}
