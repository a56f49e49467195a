"""All that a search sees of a model."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.matmul import aligned
from caption_core.modeling.model import CaptionModel, Carry, Memory, ban_tokens
from input_pipeline import Batch, UserError
from input_pipeline.target import on_cpu
from input_pipeline.text.vocabulary import START

BLOCK = 128


class DecodingState(NamedTuple):
    """What a logit callback is told at each step, for B images with C hypotheses each.

    Attributes:
      position: The index of the token being chosen, and so the number of words written so far.
      tokens: Each hypothesis's words so far, and padding (0) from `position` on. The last axis is
        the length limit. A beam reorders its hypotheses between steps.
      batch: The images. Under a `Captioner`, `batch.rows` is each one's index in the list given.
    """

    position: Int[Array, ""]
    tokens: Int[Array, "B C T"]
    batch: Batch

    def last_tokens(self, count: int) -> Int[Array, "B C count"]:
        """The `count` tokens before `position`, with start tokens before the first word."""
        padded = jnp.pad(self.tokens, ((0, 0), (0, 0), (count, 0)), constant_values=START)
        return jax.lax.dynamic_slice_in_dim(padded, self.position, count, axis=2)


# The one seam for constraints: from the next token's log-probabilities [B, C, V] and the state to
# the scores that the search uses in their place. A score of -inf rules a token out.
LogitCallback = Callable[[Array, DecodingState], Array]


class Stepper(NamedTuple):
    """A model, or an ensemble, that has read a batch of images.

    Attributes:
      start: From a number of hypotheses an image to their first carry.
      step: From (carry, previous tokens [B, C], position) to (logits [B, C, V], carry).
      active: False on images that need no caption, which then never hold a search up.
      max_words: Where a caption that has not ended is cut.
      constrain: From (logits, position, tokens so far) to scores; see `constrained`.
    """

    start: Callable[[int], Carry]
    step: Callable[[Carry, Array, Array], tuple[Array, Carry]]
    active: Bool[Array, " B"]
    max_words: int
    constrain: Callable[[Array, Array, Array], Array] | None = None


def in_blocks(values: Float[Array, "*n V"], filler: float) -> Float[Array, "*n blocks BLOCK"]:
    """A search over the vocabulary is quicker in two stages: for a block, and then within it."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % BLOCK)]
    return jnp.pad(values, padding, constant_values=filler).reshape(*values.shape[:-1], -1, BLOCK)


def stepper_of(model: CaptionModel, memory: Memory, active: Array, max_words: int) -> Stepper:
    """`model` over the `memory` that it encoded, with the special tokens ruled out."""
    model = _ready_to_repeat(model)

    def step(carry: Carry, previous: Array, position: Array) -> tuple[Array, Carry]:
        logits, carry = model.step(memory, carry, previous, position)
        return ban_tokens(logits, position), carry

    return Stepper(lambda count: model.start(memory, count, max_words), step, active, max_words)


def _ready_to_repeat(model: CaptionModel) -> CaptionModel:
    """A copy for the loop over words, which would otherwise cast the weights at every turn."""
    model = nnx.clone(model)
    for _, layer in nnx.iter_graph(model):
        if isinstance(layer, nnx.LayerNorm) and not on_cpu():
            layer.use_fast_variance = False  # a GPU then takes one kernel for it, not two or three
        if isinstance(layer, nnx.Linear) and layer.dtype is not None:
            for weight in (layer.kernel, layer.bias):
                if weight is not None:
                    weight.set_value(weight[...].astype(layer.dtype))
            if layer.out_features % 8 and not on_cpu():
                layer.dot_general = _with_padded(layer.dot_general, layer.kernel[...])
    return model


def _with_padded(dot_general: Callable, kernel: Float[Array, "i o"]) -> Callable:
    outputs, padded = kernel.shape[1], aligned(kernel)
    return lambda x, _, *axes, **options: dot_general(x, padded, *axes, **options)[..., :outputs]


def tempered(stepper: Stepper, temperature: float) -> Stepper:
    """Divides the logits by `temperature`: below 1, probable words gain on the others."""

    def step(carry: Carry, previous: Array, position: Array) -> tuple[Array, Carry]:
        logits, carry = stepper.step(carry, previous, position)
        return logits / temperature, carry

    return stepper._replace(step=step)


def ensemble(members: Sequence[Stepper]) -> Stepper:
    """p(token) = the mean of the members' p(token)."""
    if len(members) == 1:
        return members[0]

    def step(carries: Carry, previous: Array, position: Array) -> tuple[Array, Carry]:
        results = [m.step(c, previous, position) for m, c in zip(members, carries, strict=True)]
        # In pairs: `logsumexp` over a stack of them takes as long as a small model's step.
        log_probs = functools.reduce(jnp.logaddexp, (jax.nn.log_softmax(x) for x, _ in results))
        return log_probs, [carry for _, carry in results]

    return members[0]._replace(start=lambda count: [m.start(count) for m in members], step=step)


def constrained(stepper: Stepper, callback: LogitCallback | None, batch: Batch) -> Stepper:
    """Every search then chooses by `callback(log_softmax(logits), state)`.

    The result is not normalised again, so a beam still ranks by the model's own probabilities.
    """
    if callback is None:
        return stepper

    def constrain(logits: Array, position: Array, tokens: Array) -> Array:
        state = DecodingState(position, tokens, batch)
        return apply_callback(callback, jax.nn.log_softmax(logits), state)

    return stepper._replace(constrain=constrain)


def apply_callback(callback: LogitCallback, log_probs: Array, state: DecodingState) -> Array:
    """Refuses a result of another shape, which would otherwise broadcast in silence."""
    scores = callback(log_probs, state)
    if (shape := getattr(scores, "shape", None)) != log_probs.shape:
        raise UserError(
            f"logit_callback returned the shape {shape}. It must return a score for each of the "
            f"log-probabilities that it is given, which have the shape {log_probs.shape}."
        )
    return scores.astype(log_probs.dtype)
