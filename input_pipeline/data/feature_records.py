"""An uploaded dataset's features: a TFRecord for each image, which TensorFlow can seek to.

None of its operations can seek in a flat file such as features.bin.
"""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from input_pipeline.data.remote import reaching
from input_pipeline.json_files import Location

_FRAME_BYTES = 16  # a record's length, and a checksum each of that and of its content
_READS_AT_ONCE = 64  # they mostly wait for the network
_IMAGES_A_CALL = 256


def file_name(number: int) -> str:
    return f"features-{number:05}.tfrecord"


class FeatureRecords:
    """Image i is in file `i // images_per_file`, as the bytes of its [regions, width] float16s."""

    def __init__(
        self, folder: Location, regions: np.ndarray, width: int, images_per_file: int
    ) -> None:
        self._folder, self._width, self._images_per_file = folder, width, images_per_file
        sizes = regions * width * 2 + _FRAME_BYTES
        starts, files = sizes.cumsum() - sizes, np.arange(len(sizes)) // images_per_file
        self._sizes = tf.constant(sizes)
        self._offsets = tf.constant(starts - starts[files * images_per_file])
        names = map(file_name, range(files[-1] + 1))
        self._files = tf.constant([os.fsencode(folder / name) for name in names])
        self._fetch = tf.function(
            lambda images: (
                self.stream(tf.data.Dataset.from_tensor_slices(images))
                .batch(_IMAGES_A_CALL)
                .get_single_element()
            ),
            input_signature=[tf.TensorSpec([None], tf.int64)],
            autograph=False,
        )

    def stream(self, images: tf.data.Dataset) -> tf.data.Dataset:
        """From image numbers to their records, in order. Image -1 gives an empty one."""
        return images.interleave(
            self._record, _READS_AT_ONCE, num_parallel_calls=_READS_AT_ONCE, deterministic=True
        )

    def read(self, images: Sequence[int] | np.ndarray) -> Iterator[np.ndarray]:
        for first in range(0, len(images), _IMAGES_A_CALL):
            with reaching(self._folder):
                records = self._fetch(np.asarray(images[first : first + _IMAGES_A_CALL], np.int64))
            for record in records.numpy():
                yield np.frombuffer(record, "<f2").reshape(-1, self._width)

    @tf.autograph.experimental.do_not_convert
    def _record(self, image: tf.Tensor) -> tf.data.Dataset:
        is_real, image = image >= 0, tf.maximum(image, 0)
        size = tf.gather(self._sizes, image)
        from_there = tf.raw_ops.TFRecordDatasetV2(
            filenames=tf.gather(self._files, [image // self._images_per_file]),
            byte_offsets=tf.gather(self._offsets, [image]),
            buffer_size=size,  # one request for the frame and the content
            compression_type="",
        )
        expected = tf.where(is_real, size - _FRAME_BYTES, 0)

        @tf.autograph.experimental.do_not_convert
        def whole(record: tf.Tensor) -> tf.Tensor:
            # To TensorFlow, a file that was cut short has merely ended.
            is_whole = tf.cast(tf.strings.length(record), tf.int64) == expected
            check = tf.raw_ops.Assert(condition=is_whole, data=["features were cut short"])
            with tf.control_dependencies([check]):
                return tf.identity(record)

        return (
            tf.data.experimental.from_variant(from_there, tf.TensorSpec([], tf.string))
            .take(tf.cast(is_real, tf.int64))
            .concatenate(tf.data.Dataset.from_tensors(""))
            .take(1)
            .map(whole)
        )
