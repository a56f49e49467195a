"""A recipe's steps and beam search, and the encoder's towers, traced from shapes alone."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from benchmarks.steps import TASKS, pure_program
from benchmarks.synthetic import COCO_SCHEMA, Batches
from caption_core import Family, NgramTable
from caption_core.cider.ngram_table import ORDERS
from caption_core.modeling.model import frozen_of, weights_of
from caption_core.runtime.devices import AXIS, Devices
from input_pipeline.data.batch import local_rows
from input_pipeline.encoders import siglip
from input_pipeline.encoders.placement import Placement, apply
from input_pipeline.photos.extractor import GRID

TOWERS = ("photos", "texts")
_SAMPLE_IMAGES = 16
# The sizes of the table of 570,000 synthetic captions.
_integers: Any = functools.partial(jax.ShapeDtypeStruct, dtype=np.int32)
_TABLE = NgramTable(
    _integers((700_000, ORDERS + 1)), _integers((2**21,)), _integers(()), probes=7, end_token=True
)


class Program(NamedTuple):
    step: Any  # jitted
    arguments: tuple[Any, ...]  # their shapes, and the devices that they lie on
    images: int  # in the global batch
    max_words: int
    token_share: float  # of the positions that the loss could read, those that are not padding

    def lowered(self) -> Any:
        with _tracing_for("GPU"):
            return self.step.lower(*self.arguments)


def _tracing_for(kind: str) -> Any:
    """The default device, which a program may ask about, is the CPU here."""
    return mock.patch("input_pipeline.target._device_kind", lambda: kind)


def lower_for_tpu(program: Program) -> Any:
    """This takes no TPU library. `program` has its arguments on the CPU's devices."""
    with _tracing_for("TPU"):
        traced = jax.jit(program.step).trace(*program.arguments)
    return traced.lower(lowering_platforms=("tpu",))


def trace(
    task: str, config: ConfigDict, family: Family, devices: Sequence[jax.Device], batch_of: Batches
) -> Program:
    """As the trainer lays it out over `devices`."""
    settings, count = config[TASKS[task]], len(devices)
    rows = len(local_rows(settings.batch_size, count * settings.get("accumulation", 1), 0, 1))
    mesh, pmap = Mesh(np.array(devices), (AXIS,)), config.parallelism == "pmap"

    def placed(x: Any, shape: tuple[int, ...], *axes: str) -> jax.ShapeDtypeStruct:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.ShapeDtypeStruct(shape, x.dtype, sharding=sharding)

    def replicated(x: Any) -> jax.ShapeDtypeStruct:
        return placed(x, (count, *x.shape), AXIS) if pmap else placed(x, x.shape)

    def split(x: Any) -> jax.ShapeDtypeStruct:
        return placed(x, (*((count, rows // count) if pmap else (rows,)), *x.shape[1:]), AXIS)

    with _tracing_for("GPU"):  # models are laid out for their device
        outline = family.outline(config, COCO_SCHEMA)
        function, start = pure_program(task, config, family, outline)
    state = jax.tree.map(
        replicated, jax.eval_shape(start, weights_of(outline) | frozen_of(outline))
    )
    batch = batch_of(_SAMPLE_IMAGES, config.data.max_words)
    extras = jax.tree.map(replicated, [_TABLE] * (task == "rl"))
    step = Devices(config.parallelism, devices=devices).compile(function, task != "beam")
    share = float((batch.captions != 0).mean()) if task == "xe" else 1.0
    arguments = (state, jax.tree.map(split, batch), *extras)
    return Program(step, arguments, settings.batch_size, config.data.max_words, share)


def trace_encoder(tower: str, devices: Sequence[jax.Device], dtype: str) -> Program:
    """One of `TOWERS` of the default encoder, at the batch size that it takes on `devices`."""
    placement, vision, text = Placement(devices, dtype), siglip.VisionConfig(), siglip.TextConfig()
    split: Any = functools.partial(jax.ShapeDtypeStruct, sharding=placement.by_rows)
    if tower == "photos":
        model: Any = nnx.eval_shape(lambda: siglip.VisionTower(vision, dtype))
        rows, side = placement.photos_at_once, vision.image_size
        shares = (rows, 1 + GRID**2, vision.patches_a_side**2)
        inputs = [split((rows, side, side, 3), np.uint8), split(shares, np.float32)]
    else:
        model = nnx.eval_shape(lambda: siglip.TextTower(text, dtype))
        rows = placement.texts_at_once
        inputs = [split((rows, text.max_position_embeddings, text.hidden_size), np.float32)]
    weights = jax.tree.map(lambda x: split(x.shape, x.dtype, sharding=placement.whole), model)
    return Program(apply, (weights, *inputs), rows, max_words=0, token_share=1.0)
