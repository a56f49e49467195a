"""One update as a pure function, and the cross-entropy step built on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int

from caption_core.modeling.losses import Objective, Sums
from caption_core.modeling.model import CaptionModel, Weights, frozen_of, weights_of, with_weights
from caption_core.training.loss_scale import adjust_loss_scale, loss_scale_of
from input_pipeline import Batch
from input_pipeline.target import on_cpu

Metrics = dict[str, Array]


class TrainState(NamedTuple):
    """All that a step reads and writes. `with_weights(model, state.weights)` gives the model."""

    weights: Weights
    optimizer_state: Any
    step: Int[Array, ""]
    key: Array  # never changes: see step_key
    frozen: Weights = {}  # noqa: RUF012  A step takes them, so that they are not compiled into it

    @classmethod
    def create(
        cls, model: CaptionModel, optimizer: optax.GradientTransformation, key: Array
    ) -> "TrainState":
        """The state owns copies, so donating it leaves `model` and `key` whole."""
        weights, frozen = jax.tree.map(jnp.array, (weights_of(model), frozen_of(model)))
        return cls(weights, optimizer.init(weights), jnp.int32(0), jnp.copy(key), frozen)

    @property
    def step_key(self) -> Array:
        """The key of the coming step's dropout or samples."""
        return jax.random.fold_in(self.key, self.step)


def make_xe_step(
    model: CaptionModel,
    objective: Objective,
    optimizer: optax.GradientTransformation,
    *,
    accumulation: int = 1,
    axis_name: str | None = None,
) -> Callable[[TrainState, Batch], tuple[TrainState, Metrics]]:
    """Returns the pure function `step(state, batch) -> (state, metrics)`.

    Args:
      model: Gives the structure. The weights are the state's.
      objective: A family's cross-entropy objective.
      optimizer: Any Optax transformation; chain clipping into it, and for float16 `loss_scaling`.
      accumulation: How many micro-batches to take each device's rows in.
      axis_name: The axis of the surrounding `pmap` or `shard_map(check_vma=False)`, if any.
    """
    model = model.faster()

    def step(state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        def sums_of(weights: Weights, part: Batch) -> Sums:
            # Its first row tells a micro-batch from every other, on any device.
            key = jax.random.fold_in(state.step_key, part.rows[0])
            return objective(with_weights(model, state.frozen | weights), part, key)

        return update(state, batch, sums_of, optimizer, accumulation, axis_name)

    return step


def update(
    state: TrainState,
    data: Any,
    sums_of: Callable[[Weights, Any], Sums],
    optimizer: optax.GradientTransformation,
    accumulation: int,
    axis_name: str | None,
) -> tuple[TrainState, Metrics]:
    """Descend the mean loss of the global batch, unless it or its gradient is not finite.

    Sums are added over micro-batches and devices, and divided once: a mean of means would be
    wrong wherever token counts differ.
    """
    loss_scale = loss_scale_of(state.optimizer_state)
    factor = 1.0 if loss_scale is None else loss_scale
    gradients, sums = _accumulate(state.weights, data, sums_of, accumulation, factor)
    if axis_name is not None and jax.lax.axis_size(axis_name) > 1:  # on one it would only copy
        gradients, sums = jax.lax.psum((gradients, sums), axis_name)
    scale = 1 / jnp.maximum(sums.divisor, 1)
    metrics = {name: total * scale for name, total in {"loss": sums.loss, **sums.terms}.items()}
    # Of the mean, as clipping takes it, so that an accelerator computes it once for both.
    norm = global_norm(optax.tree.scale(scale / factor, gradients))
    finite = jnp.isfinite(norm) & jnp.isfinite(metrics["loss"])

    def descend(weights: Weights, optimizer_state: Any) -> tuple[Weights, Any]:
        mean = optax.tree.scale(scale / factor, gradients)
        updates, optimizer_state = optimizer.update(mean, optimizer_state, weights)
        return optax.apply_updates(weights, updates), optimizer_state

    weights, optimizer_state = _only_if(finite, descend, state.weights, state.optimizer_state)
    metrics |= {"gradient_norm": norm, "skipped": ~finite}
    if loss_scale is not None:
        optimizer_state, overflowed = adjust_loss_scale(optimizer_state, metrics["loss"], norm)
        metrics |= {"loss_scale": loss_scale, "overflowed": overflowed}
    return TrainState(weights, optimizer_state, state.step + 1, state.key, state.frozen), metrics


def global_norm(arrays: Weights) -> Array:
    """Arrays of one shape share a reduction, each of which is a kernel on a GPU."""
    squares: dict[tuple[int, ...], Any] = {}
    for array in jax.tree.leaves(arrays):
        squares[array.shape] = squares.get(array.shape, 0) + array * array
    return jnp.sqrt(sum(map(jnp.sum, squares.values())))


def _only_if(condition: Array, change: Callable, *arrays: Any) -> Any:
    """A CPU would copy every array to select; an accelerator would wait for the host to branch."""
    if on_cpu():
        return jax.lax.cond(condition, change, lambda *unchanged: unchanged, *arrays)
    return optax.tree.where(condition, change(*arrays), arrays)


def _accumulate(
    weights: Weights, data: Any, sums_of: Callable[[Weights, Any], Sums], parts: int, factor: Any
) -> tuple[Weights, Sums]:
    """The gradient of `factor` times the loss, and the sums, both added up over micro-batches."""

    def loss_of(weights: Weights, part: Any) -> tuple[Array, Sums]:
        sums = sums_of(weights, part)
        return factor * sums.loss, sums

    @jax.jit  # traced once, though used twice below
    def gradients_of(part: Any) -> tuple[Weights, Sums]:
        return jax.grad(loss_of, has_aux=True)(weights, part)

    if parts == 1:
        return gradients_of(data)
    rows = len(jax.tree.leaves(data)[0])
    if rows % parts:
        raise ValueError(f"{rows} rows do not divide into {parts} micro-batches: see `multiple`")
    stacked = jax.tree.map(lambda x: x.reshape(parts, rows // parts, *x.shape[1:]), data)
    shapes = gradients_of.eval_shape(jax.tree.map(lambda x: x[0], stacked))
    totals, _ = jax.lax.scan(
        lambda totals, part: (jax.tree.map(jnp.add, totals, gradients_of(part)), None),
        jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes),
        stacked,
    )
    return totals
