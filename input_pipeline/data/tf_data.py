"""A plan's batches as a `tf.data.Dataset`. TensorFlow's own operations read and pad the features.

NumPy gives each step's outline: which images and regions, and their small arrays. The functions
that TensorFlow traces have no branch on a tensor, and so do without AutoGraph.
"""

import atexit
import os
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from input_pipeline.data import records
from input_pipeline.data.batch import Batch
from input_pipeline.data.features import Features
from input_pipeline.data.order import BatchPlan, Outline
from input_pipeline.errors import log
from input_pipeline.imports import import_tensorflow

tf = import_tensorflow()
_traced = tf.autograph.experimental.do_not_convert

_READS_AT_ONCE = 64  # from a bucket, they mostly wait for the network
_BATCHES_AT_ONCE = min(8, os.cpu_count() or 1)
_BATCHES_AHEAD = 2
_OUTLINES_AT_ONCE = 2

# A thread of TensorFlow's that is asking for an outline when Python ends never returns, and the
# exit waits for it. This lets those threads fill their buffers, and come to rest.
atexit.register(time.sleep, 0.5)


def pipeline(plan: BatchPlan, steps: range, rows: range) -> Any:
    features = plan.dataset.features
    if _can_seek(features):
        batches = _from_records(plan, steps, rows)
    elif features.mapped_file:
        batches = _from_memory_map(plan, steps, rows)
    else:
        log.warning(
            f"TensorFlow cannot read the features of {plan.dataset.path}, so NumPy reads them for "
            "it. It needs a local copy, or one that this release's upload wrote to gs://."
        )
        batches = _from_numpy(plan, plan.batch, steps, rows)
    counted = batches.apply(tf.data.experimental.assert_cardinality(len(steps)))
    return counted.prefetch(_BATCHES_AHEAD)


def can_read(features: Features) -> bool:
    return _can_seek(features) or bool(features.mapped_file)


def _can_seek(features: Features) -> bool:
    if not features.records:
        return False
    scheme, is_url, _ = features.records.files[0].partition("://")
    return not is_url or scheme in tf.io.gfile.get_registered_schemes()


def _from_numpy(
    plan: BatchPlan, make: Callable[[int, range], Any], steps: range, rows: range
) -> Any:
    """`make(step, rows)` for each step. An axis has a known length if all steps agree on it."""

    def spec(*arrays: np.ndarray) -> Any:
        axes = zip(*(array.shape for array in arrays), strict=True)
        return tf.TensorSpec([a[0] if len(set(a)) == 1 else None for a in axes], arrays[0].dtype)

    # Rows past the end of a batch hold no image, so nothing is read for them.
    beyond = range(plan.batch_size, plan.batch_size + len(rows))
    blanks = [make(step, beyond) for step in plan.step_of_each_shape()]
    specs, structure = jax.tree.flatten(jax.tree.map(spec, *blanks))

    def leaves(step: np.int64) -> list[np.ndarray]:
        return jax.tree.leaves(make(int(step), rows))

    @_traced
    def of_step(step: Any) -> Any:  # `from_generator` would take 2 ms more for each
        tensors = tf.numpy_function(leaves, [step], [each.dtype for each in specs])
        shaped = (tf.ensure_shape(x, each.shape) for x, each in zip(tensors, specs, strict=True))
        return jax.tree.unflatten(structure, shaped)

    numbers = tf.data.Dataset.range(steps.start, steps.stop)
    return numbers.map(of_step, _OUTLINES_AT_ONCE, deterministic=True)


def _from_memory_map(plan: BatchPlan, steps: range, rows: range) -> Any:
    features = plan.dataset.features
    starts = tf.constant(features.first_rows)
    # Mapped once, out here: inside the graph it would be mapped anew for each batch.
    table = tf.raw_ops.ImmutableConst(
        dtype=tf.float16,
        shape=[features.row_count, features.width],
        memory_region_name=os.fsencode(features.mapped_file),
    )

    def checked_outline(step: int, rows: range) -> Outline:
        """TensorFlow has no operation for our digests, so an image's first use is checked here."""
        outline = plan.outline(step, rows)
        features.check(outline.images[outline.batch.image_mask])
        return outline

    @_traced
    def fill(outline: Outline) -> Batch:
        batch, images, regions = outline
        places = tf.gather(starts, tf.maximum(images, 0))[:, None] + regions
        values = tf.gather(table, tf.where(batch.region_mask, places, 0))
        padding = tf.where(~batch.region_mask)  # the only rows that are written twice
        zeros = tf.zeros([tf.shape(padding)[0], features.width], tf.float16)
        return batch._replace(features=tf.tensor_scatter_nd_update(values, padding, zeros))

    outlines = _from_numpy(plan, checked_outline, steps, rows)
    return outlines.map(fill, _BATCHES_AT_ONCE, deterministic=True)


def _from_records(plan: BatchPlan, steps: range, rows: range) -> Any:
    features = plan.dataset.features
    assert features.records
    files = tf.constant([os.fsencode(file) for file in features.records.files])
    offsets = tf.constant(features.records.offsets)
    # Image -1 fills a batch up. It is given no bytes, and is not read.
    sizes = tf.constant(np.append(0, plan.dataset.counts("region") * 2 * features.width))

    @_traced
    def read(image: Any) -> Any:
        place = [tf.maximum(image, 0)]
        from_there = tf.raw_ops.TFRecordDatasetV2(
            filenames=tf.gather(files, place),
            byte_offsets=tf.gather(offsets, place),
            buffer_size=tf.gather(sizes, image + 1) + records.HEAD + records.TAIL,  # one request
            compression_type="",
        )
        record = tf.data.experimental.from_variant(from_there, tf.TensorSpec([], tf.string))
        nothing = tf.data.Dataset.from_tensors("")
        return record.take(tf.cast(image >= 0, tf.int64)).concatenate(nothing).take(1)

    @_traced
    def fill(outline: Outline, contents: Any) -> Batch:
        batch, images, regions = outline
        # To TensorFlow, a file that was cut short has merely ended.
        is_whole = tf.cast(tf.strings.length(contents), tf.int64) == tf.gather(sizes, images + 1)
        check = tf.raw_ops.Assert(
            condition=tf.reduce_all(is_whole), data=["features are cut short"]
        )
        with tf.control_dependencies([check]):
            length = tf.cast(tf.reduce_max(regions) + 1, tf.int32) * 2 * features.width
        padded = tf.io.decode_raw(contents, tf.uint8, fixed_length=length)
        values = tf.bitcast(tf.reshape(padded, [len(rows), -1, features.width, 2]), tf.float16)
        if plan.regions_per_image:
            values = tf.gather(values, regions, batch_dims=1)
        return batch._replace(features=tf.ensure_shape(values, [*regions.shape, features.width]))

    # A stream of its own, so that the reads for one batch need not wait for the last of another.
    images = _from_numpy(plan, plan.of_rows, steps, rows)
    contents = images.unbatch().interleave(
        read, _READS_AT_ONCE, num_parallel_calls=_READS_AT_ONCE, deterministic=True
    )
    outlines = _from_numpy(plan, plan.outline, steps, rows)
    pairs = tf.data.Dataset.zip(outlines, contents.batch(len(rows), drop_remainder=True))
    return pairs.map(fill, _BATCHES_AT_ONCE, deterministic=True)
