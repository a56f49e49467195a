"""Loads one host's rows of a plan's batches, ahead of the training loop."""

import collections
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from input_pipeline.data.batch import Batch
from input_pipeline.data.order import BatchPlan
from input_pipeline.imports import import_tensorflow

_WORKERS = 2
_BATCHES_AHEAD = 4


def numpy_loader(plan: BatchPlan, steps: range, rows: range) -> Generator[Batch, None, None]:
    pool = ThreadPoolExecutor(_WORKERS)
    ahead: collections.deque[Future[Batch]] = collections.deque()
    try:
        for step in steps:
            ahead.append(pool.submit(plan.batch, step, rows))
            if len(ahead) > _BATCHES_AHEAD:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:  # which may run as Python exits, when threads can no longer be waited for
        pool.shutdown(wait=False)


def as_tf_dataset(plan: BatchPlan, steps: range, rows: range) -> Any:
    """The same batches, as a `tf.data.Dataset`."""
    tf = import_tensorflow()
    blanks = [plan.blank(shape, rows) for shape in plan.shapes]

    def spec(*arrays: np.ndarray) -> Any:
        axes = zip(*(array.shape for array in arrays), strict=True)
        return tf.TensorSpec([a[0] if len(set(a)) == 1 else None for a in axes], arrays[0].dtype)

    return tf.data.Dataset.from_generator(
        lambda: numpy_loader(plan, steps, rows), output_signature=jax.tree.map(spec, *blanks)
    ).apply(tf.data.experimental.assert_cardinality(len(steps)))


def tf_data_loader(plan: BatchPlan, steps: range, rows: range) -> Generator[Batch, None, None]:
    failure, step = import_tensorflow().errors.OpError, steps.start
    try:
        for batch in as_tf_dataset(plan, steps, rows).as_numpy_iterator():
            yield jax.tree.map(np.array, batch)  # TensorFlow's own are read-only
            step += 1
    except failure:
        plan.batch(step, rows)  # raises the error as it was before TensorFlow wrapped it
        raise


LOADERS = {"numpy": numpy_loader, "tf.data": tf_data_loader}
