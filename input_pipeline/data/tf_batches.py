"""`BatchPlan.batch` in TensorFlow's operations: reading, padding and batching, with no Python.

Only the choice of images and captions comes from NumPy, as a table made beforehand.
"""

import os
from typing import Any

import numpy as np
import tensorflow as tf

from input_pipeline.data.batch import Batch
from input_pipeline.data.order import BatchPlan
from input_pipeline.text.vocabulary import END, PAD, UNKNOWN

_BATCHES_AT_ONCE = min(8, os.cpu_count() or 1)
_BATCHES_AHEAD = 2


class TensorBatches:
    """One host's `rows` of a plan's batches."""

    def __init__(self, plan: BatchPlan, rows: range) -> None:
        self._plan, self._rows, self._schema = plan, rows, plan.dataset.schema
        self._records = plan.dataset.feature_records if "features" in plan.inputs else None
        self._arrays = {name: self._tensor(name) for name in plan.dataset.arrays}

    def _tensor(self, name: str) -> tf.Tensor:
        array, path = self._plan.dataset.arrays[name], self._plan.dataset.path / f"{name}.bin"
        if not isinstance(array.base, np.memmap):
            return tf.constant(array)
        # Mapped once, out here: inside the graph it would be mapped anew for each batch.
        return tf.raw_ops.ImmutableConst(
            dtype=tf.as_dtype(array.dtype), shape=array.shape, memory_region_name=os.fsencode(path)
        )

    def of(self, steps: range) -> tf.data.Dataset:
        images, chosen, sizes = map(tf.constant, self._plan.table(steps, self._rows))
        parts = [tf.data.Dataset.from_tensor_slices(part) for part in (images, chosen, sizes)]
        if self._records:
            one_by_one = tf.data.Dataset.from_tensor_slices(tf.reshape(images, [-1]))
            parts.append(self._records.stream(one_by_one).batch(len(self._rows), True))
        return (
            tf.data.Dataset.zip(*parts)
            .map(self._batch, _BATCHES_AT_ONCE, deterministic=True)
            .apply(tf.data.experimental.assert_cardinality(len(steps)))
            .prefetch(_BATCHES_AHEAD)
        )

    @tf.autograph.experimental.do_not_convert
    def _batch(
        self, images: tf.Tensor, chosen: tf.Tensor, sizes: tf.Tensor, records: Any = None
    ) -> Batch:
        plan, count, width = self._plan, len(self._rows), self._schema.feature_size
        shape, *others = plan.shapes
        most_regions, most_relations = tf.unstack(sizes) if others else shape[:2]
        real = images >= 0
        regions, region_mask = self._spans("region", images, real, most_regions)
        relations, relation_mask = self._spans("relation", images, real, most_relations)

        def zeros(dtype: tf.DType, *axes: Any) -> tf.Tensor:
            return tf.zeros([count, *axes], dtype)

        fields = {
            "features": zeros(tf.float16, most_regions, width),
            "boxes": zeros(tf.float32, most_regions, 4),
            "labels": zeros(tf.int32, most_regions),
            "relations": zeros(tf.int32, 0, 3),
            "scenes": zeros(tf.float32, 0),
            "concepts": zeros(tf.int32, 0),
            "concept_scores": zeros(tf.float32, 0),
            "captions": zeros(tf.int32, 0, 0),
            "references": zeros(tf.int32, 0, 0),
        }
        places = dict.fromkeys(["features", "boxes", "labels"], (regions, region_mask))
        places["relations"] = relations, relation_mask
        for name in [*plan.inputs, *["concept_scores"] * ("concepts" in plan.inputs)]:
            if name == "features" and records is not None:
                length = tf.cast(most_regions * width * 2, tf.int32)
                padded = tf.io.decode_raw(records, tf.uint8, fixed_length=length)
                pairs = tf.reshape(padded, [count, most_regions, width, 2])
                fields[name] = tf.bitcast(pairs, tf.float16)
            else:
                fields[name] = self._rows_at(name, *places.get(name, (images, real)))
        if plan.stage == "rl":
            fields["references"] = self._tokens(images, real, chosen, shape.references[1])
        else:
            words = self._tokens(images, real, chosen, shape.captions[1])
            fields["captions"] = self._targets(words)
        return Batch(
            **fields,
            region_mask=region_mask,
            relation_mask=relation_mask,
            image_mask=real,
            rows=tf.range(self._rows.start, self._rows.stop),
        )

    def _spans(
        self, what: str, owners: tf.Tensor, real: tf.Tensor, width: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The first `width` places in each owner's span, and which of them lie inside it."""
        spans = self._rows_at(f"{what}_spans", owners, real)
        places = spans[..., :1] + tf.range(width, dtype=tf.int64)
        return places, places < spans[..., 1:]

    def _rows_at(self, name: str, places: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
        """An array's rows, or zeros where not `real`. Only the padding is written twice."""
        array = self._arrays[name]
        rows, padding = tf.gather(array, tf.where(real, places, 0)), tf.where(~real)
        zeros = tf.zeros([tf.shape(padding)[0], *array.shape[1:]], array.dtype)
        return tf.tensor_scatter_nd_update(rows, padding, zeros)

    def _tokens(
        self, images: tf.Tensor, real: tf.Tensor, chosen: tf.Tensor, width: int
    ) -> tf.Tensor:
        spans = self._rows_at("caption_spans", images, real)
        captions = spans[:, :1] + tf.cast(chosen, tf.int64)
        places = self._spans("token", captions, captions < spans[:, 1:], width)
        return self._rows_at("tokens", *places)

    def _targets(self, words: tf.Tensor) -> tf.Tensor:
        positions = tf.range(words.shape[-1])
        lengths = tf.reduce_sum(tf.cast(words != PAD, tf.int32), axis=-1, keepdims=True)
        words = tf.where(positions < self._plan.max_words, words, PAD)
        words = tf.where((positions == lengths) & (lengths > 0), END, words)
        return tf.where(words < self._schema.vocabulary.size, words, UNKNOWN)
