"""Loads one host's rows of a plan's batches, ahead of the training loop."""

import collections
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from input_pipeline.data.batch import Batch
from input_pipeline.data.order import BatchPlan
from input_pipeline.errors import UserError
from input_pipeline.imports import import_tensorflow

Batches = Generator[Batch, None, None]
_WORKERS = 2
_STEPS_AHEAD = 4


def numpy_loader(plan: BatchPlan, steps: range, rows: range) -> Batches:
    """Threads work on the next few steps."""
    pool = ThreadPoolExecutor(_WORKERS)
    ahead: collections.deque[Future[Batch]] = collections.deque()
    try:
        for step in steps:
            ahead.append(pool.submit(plan.batch, step, rows))
            if len(ahead) > _STEPS_AHEAD:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:  # which may run as Python exits, when threads can no longer be waited for
        pool.shutdown(wait=False)


def as_tf_dataset(plan: BatchPlan, steps: range, rows: range) -> Any:
    import_tensorflow()
    from input_pipeline.data.tf_data import pipeline

    return pipeline(plan, steps, rows)


def tf_data_loader(plan: BatchPlan, steps: range, rows: range) -> Batches:
    """The arrays are read-only views of TensorFlow's."""
    failure, step = import_tensorflow().errors.OpError, steps.start
    try:
        for batch in as_tf_dataset(plan, steps, rows).as_numpy_iterator():
            yield batch
            step += 1
    except failure as error:
        plan.batch(step, rows)  # which names any damage, and its cure
        raise UserError(
            f"TensorFlow cannot read {plan.dataset.path} ({error.message:.300}), though NumPy can. "
            "Set data.loader=numpy, which gives the same batches."
        ) from error


def either_loader(plan: BatchPlan, steps: range, rows: range) -> Batches:
    """tf.data, wherever TensorFlow is installed and can itself read the features."""
    try:
        import_tensorflow()
    except UserError:
        return numpy_loader(plan, steps, rows)
    from input_pipeline.data.tf_data import can_read

    return (tf_data_loader if can_read(plan.dataset.features) else numpy_loader)(plan, steps, rows)


LOADERS = {"numpy": numpy_loader, "tf.data": tf_data_loader, "auto": either_loader}
