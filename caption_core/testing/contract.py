"""The rules that the trainer and the decoders rely on. Each check yields what it finds broken."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from caption_core.family import Family
from caption_core.modeling.losses import Sums
from caption_core.modeling.model import (
    CaptionModel,
    Weights,
    frozen_of,
    shift_right,
    weights_of,
    with_weights,
)
from caption_core.modeling.tied_output import Output
from caption_core.testing.synthetic import SCHEMA, schema_for, synthetic_batch
from input_pipeline import Batch, UserError
from input_pipeline.data.schema import INPUTS, Extra
from input_pipeline.errors import some_of
from input_pipeline.text.vocabulary import PAD, UNKNOWN

_TOLERANCE = 1e-3  # of a difference's norm, relative to the whole


def check_family(
    family: Family, config: ConfigDict | None = None, extras: Mapping[str, Extra] | None = None
) -> None:
    """Test a family's model and objective on a small synthetic batch.

    Args:
      family: The family to test.
      config: Its settings; by default, the family's defaults. A small model is quicker to check.
        Check each setting that changes the model's code.
      extras: For a model with inputs of your own, its dataset's `schema.extras`.

    Raises:
      AssertionError: With a line for each rule that is broken. docs/papers.md lists the rules.
    """
    with jax.default_matmul_precision("highest"):
        subject = _Subject(family, family.defaults() if config is None else config, extras)
        # The later checks could not run on a model that fails the earlier ones.
        for checks in ([_weights], [_shapes], _BEHAVIOUR_CHECKS):
            if faults := [fault for check in checks for fault in check(subject)]:
                lines = "".join(f"\n- {fault}" for fault in faults)
                raise AssertionError(f"The family {family.name} breaks the model contract:{lines}")


class _Subject:
    """A family under test, in float32."""

    def __init__(
        self, family: Family, config: ConfigDict, extras: Mapping[str, Extra] | None
    ) -> None:
        self.family, self.config = family, copy.deepcopy(config)
        self.config.dtype = "float32"
        self.schema = schema_for(family, extras)
        self.inputs = tuple(family.inputs(self.config, self.schema))
        if unknown := [name for name in self.inputs if name not in self.schema.sources]:
            raise UserError(f"To check a model of {unknown[0]}, pass extras=dataset.schema.extras.")
        self.batch_of = functools.partial(synthetic_batch, schema=self.schema)
        self.batch = self.batch_of(self.inputs)
        self.outline = family.outline(self.config, self.schema)
        self._forward = jax.jit(lambda weights, batch: with_weights(self.model, weights)(batch))

    @functools.cached_property
    def model(self) -> CaptionModel:
        model = self.family.new_model(self.config, self.schema)
        model.calibrate(self.batch)
        return model

    @functools.cached_property
    def weights(self) -> Weights:
        """New ones with noise added, so that no fault hides behind a weight of 0 or 1."""
        random = np.random.default_rng(0)
        return {
            name: x + 0.2 * (x.std() or 1) * random.standard_normal(x.shape, np.float32)
            for name, x in jax.device_get(weights_of(self.model)).items()
        }

    def logits(self, batch: Batch | None = None) -> np.ndarray:
        """Teacher-forced, and zero where the subject's own batch has padding."""
        logits = np.asarray(self._forward(self.weights, self.batch if batch is None else batch))
        is_token = self.batch.captions != PAD
        return np.where(is_token[..., None], logits[:, :, : is_token.shape[-1]], 0)

    def with_gradients(self, logits_of: Callable[[CaptionModel, Batch], Array]) -> Any:
        """The logits at the batch's tokens, and the gradient of a random weighted sum of them."""

        def weighted_sum(weights: Weights, batch: Batch) -> tuple[Array, Array]:
            logits = logits_of(with_weights(self.model, weights), batch)
            logits = jnp.where(batch.captions[..., None] != PAD, logits, 0)
            return (logits * np.random.default_rng(0).normal(size=logits.shape)).sum(), logits

        gradients, logits = jax.jit(jax.grad(weighted_sum, has_aux=True))(self.weights, self.batch)
        return jax.device_get((logits, gradients))


def _weights(subject: _Subject) -> Iterator[str]:
    model = subject.outline
    if not isinstance(model, CaptionModel):
        yield f"`build_model` gives a {type(model).__name__}, which must subclass CaptionModel."
        return
    blank, given = (_types(arrays) for arrays in (frozen_of(model), dict(model.read_frozen())))
    if wrong := [name for name in blank | given if blank.get(name) != given.get(name)]:
        yield f"`read_frozen` must match the Frozen weights, unlike {some_of(wrong, 3)}."
        return
    output, tokens = getattr(subject.model, "output", None), subject.schema.vocabulary.size
    if not isinstance(output, Output) or output.out_features != tokens:
        yield "`output` must be an nnx.Linear or TiedOutput with `schema.vocabulary.size` outputs."
    weights = weights_of(model)
    if others := [name for name, x in weights.items() if x.dtype != jnp.float32]:
        yield (
            "All state but the Frozen is trained, and must be float32, "
            f"unlike {some_of(others, 3)}. "
            "For dropout, call the `dropout` argument in place of nnx.Dropout."
        )
    for name, (kind, axis) in model.named_axes.items():
        size = tokens if kind == "words" else SCHEMA.count(kind)
        if name in weights and weights[name].shape[axis:][:1] != (size,):
            yield f"`named_axes` gives axis {axis} of {name} to the {kind}, but its size differs."


def _shapes(subject: _Subject) -> Iterator[str]:
    images, count, length = subject.batch.captions.shape

    def trace(model: CaptionModel, batch: Batch) -> Any:
        memory = model.encode(batch)
        carry = model.start(memory, count, length)
        step = model.step(memory, carry, batch.captions[..., 0], jnp.int32(0))
        return carry, step, model.states(memory, batch.captions)

    for dtype in ("float32", "bfloat16"):
        config = copy.deepcopy(subject.config)
        config.dtype = dtype
        model = subject.family.outline(config, subject.schema)
        carry, (logits, next_carry), states = jax.eval_shape(trace, model, subject.batch)
        faults = []
        if any(x.shape[:2] != (images, count) for x in jax.tree.leaves(carry)):
            faults.append(
                f"each array of the carry must start with [images, hypotheses] = "
                f"{[images, count]}, for a beam to reorder it, but `start` gives {_types(carry)}."
            )
        if _types(next_carry) != _types(carry):
            faults.append(f"`step` turns a carry of {_types(carry)} into {_types(next_carry)}.")
        if _types(logits) != (
            wanted := f"float32{[images, count, subject.schema.vocabulary.size]}"
        ):
            faults.append(f"`step` must give logits of {wanted}, not {_types(logits)}.")
        if states.shape != (shape := (images, count, length, subject.model.output.in_features)):
            faults.append(f"`states` must have the shape {shape}, not {states.shape}.")
        if faults:
            yield from (f"With dtype={dtype}, {fault}" for fault in faults)
            return


def _images_are_read_separately(subject: _Subject) -> Iterator[str]:
    batch, logits = subject.batch, subject.logits()
    if not np.isfinite(logits).all():
        yield "The logits are not finite. One image has no relations: is a mean taken over none?"
        return
    other = subject.batch_of(subject.inputs, seed=1)
    mixed = jax.tree.map(lambda first, rest: np.r_[first[:1], rest[1:]], other, batch)
    changed = subject.logits(mixed._replace(captions=batch.captions))
    if np.array_equal(changed[0], logits[0]):
        yield "The logits are the same for another image: the model does not read its image."
    if _differ(changed[1:], logits[1:]):
        yield "An image's logits change with the other images of its batch. Do not mix the rows."


def _captions_are_read_causally(subject: _Subject) -> Iterator[str]:
    batch, logits = subject.batch, subject.logits()
    captions, position = batch.captions.copy(), 1
    captions[:, 0, position:] = np.where(captions[:, 0, position:] == PAD, PAD, UNKNOWN)
    changed = subject.logits(batch._replace(captions=captions))
    if _differ(changed[:, 0, : position + 1], logits[:, 0, : position + 1]):
        yield (
            "`states` sees the token that it predicts, or a later one. Shift the captions right, "
            "mask later positions, and do not read `batch.captions` in `encode`."
        )
    if _differ(changed[:, 1], logits[:, 1]):
        yield "A caption's logits change with the image's other captions. Keep them apart."


def _padding_is_ignored(subject: _Subject) -> Iterator[str]:
    if _differ(subject.logits(subject.batch_of(subject.inputs, padding=3)), subject.logits()):
        yield (
            "The logits change when the batch has more padding. Apply `batch.region_mask` and "
            "`batch.relation_mask` in every attention and mean."
        )


def _inputs_are_declared(subject: _Subject) -> Iterator[str]:
    undeclared = [name for name in INPUTS if name not in subject.inputs]
    if undeclared and _differ(
        subject.logits(subject.batch_of({*INPUTS, *subject.inputs})), subject.logits()
    ):
        yield (
            f"The model reads an input that `Family.inputs` does not list, and so would get only "
            f"zeros for it. It is among: {', '.join(undeclared)}."
        )


def _steps_equal_teacher_forcing(subject: _Subject) -> Iterator[str]:
    def teacher_forced(model: CaptionModel, batch: Batch) -> Array:
        return model.output(model.states(model.encode(batch), batch.captions))

    def stepped(model: CaptionModel, batch: Batch) -> Array:
        return _step_through(model, batch)[0]

    def from_records(model: CaptionModel, batch: Batch) -> Array:
        model = model.faster()
        records = jax.lax.stop_gradient(_step_through(model, batch)[1])
        memory = model.with_records(model.encode(batch), records)
        return model.output(model.states(memory, batch.captions))

    def from_readout(model: CaptionModel, batch: Batch) -> Array:
        memory = model.encode(batch)
        output, states = model.readout(memory, model.states(memory, batch.captions))
        return output(states)

    def from_faster(model: CaptionModel, batch: Batch) -> Array:
        return teacher_forced(model.faster(), batch)

    ways = {"`step`, taken token by token,": stepped}
    if type(subject.outline).faster is not CaptionModel.faster:
        ways["`faster`"] = from_faster
    if type(subject.outline).with_records is not CaptionModel.with_records:
        ways["`states` after `with_records`"] = from_records
    if type(subject.outline).readout is not CaptionModel.readout:
        ways["`readout`"] = from_readout
    expected, expected_gradients = subject.with_gradients(teacher_forced)
    # A gradient that is truly zero is rounding noise, so each is judged against the largest too.
    floor = 0.01 * max(np.linalg.norm(x) for x in expected_gradients.values())
    for name, way in ways.items():
        logits, gradients = subject.with_gradients(way)
        positions = range(logits.shape[2])
        if wrong := [n for n in positions if _differ(logits[:, :, n], expected[:, :, n])]:
            yield f"{name} gives other logits than `output(states)`, first at position {wrong[0]}."
        elif names := [n for n, x in gradients.items() if _differ(x, expected_gradients[n], floor)]:
            yield f"{name} gives other gradients than `output(states)`, for {some_of(names, 3)}."


def _step_through(model: CaptionModel, batch: Batch) -> tuple[Array, Any]:
    """The logits [B, C, T, V] and the records [T, B, C, ...] of decoding the batch's captions."""
    memory, previous = model.encode(batch), jnp.moveaxis(shift_right(batch.captions), 2, 0)

    def step(carry: Any, inputs: tuple[Array, Array]) -> Any:
        logits, carry = model.step(memory, carry, *inputs)
        return carry, (logits, model.record(carry))

    carry = model.start(memory, *batch.captions.shape[1:])
    _, (logits, records) = jax.lax.scan(step, carry, (previous, jnp.arange(len(previous))))
    return jnp.moveaxis(logits, 0, 2), records


def _objective_sums_over_real_captions(subject: _Subject) -> Iterator[str]:
    objective, key = subject.family.objective(subject.config), jax.random.PRNGKey(0)

    def sums_of(weights: Weights, batch: Batch) -> Sums:
        return objective(with_weights(subject.model, weights), batch, key)

    def loss_of(weights: Weights, batch: Batch) -> tuple[Array, Sums]:
        sums = sums_of(weights, batch)
        return sums.loss, sums

    sums = jax.eval_shape(sums_of, subject.weights, subject.batch)
    if not isinstance(sums, Sums) or any(x.shape for x in jax.tree.leaves(sums)):
        yield "The objective must return a `caption_core.Sums` of scalars."
        return
    gradients_of = jax.jit(jax.grad(loss_of, has_aux=True))
    gradients, sums = jax.device_get(gradients_of(subject.weights, subject.batch))
    if not _is_finite((gradients, sums)) or not sums.divisor > 0:
        yield "The objective's loss and gradient must be finite, and its divisor more than 0."
    # A loader fills the last batch up with such rows.
    filler = jax.tree.map(np.zeros_like, subject.batch)
    gradients, sums = jax.device_get(gradients_of(subject.weights, filler))
    if sums.loss != 0 or sums.divisor != 0 or not _is_finite(gradients):
        yield (
            "Rows that are all padding must add 0 to the objective's loss and divisor, with a "
            f"finite gradient. They add {sums.loss:.3g} and {sums.divisor:.3g}, with a gradient "
            f"that is {'finite' if _is_finite(gradients) else 'not finite'}."
        )


_BEHAVIOUR_CHECKS = [
    _images_are_read_separately,
    _captions_are_read_causally,
    _padding_is_ignored,
    _inputs_are_declared,
    _steps_equal_teacher_forcing,
    _objective_sums_over_real_captions,
]


def _types(tree: Any) -> Any:
    return jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", tree)


def _differ(found: np.ndarray, expected: np.ndarray, floor: float = 0.0) -> bool:
    """A NaN where none is expected is a difference. One that is expected is reported elsewhere."""
    scale = max(float(np.linalg.norm(expected)), floor)
    return bool(np.isfinite(scale) and not np.linalg.norm(found - expected) <= _TOLERANCE * scale)


def _is_finite(tree: Any) -> bool:
    return all(np.isfinite(x).all() for x in jax.tree.leaves(tree))
