"""All that a search sees of a model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from caption_core.modeling.model import CaptionModel, Carry, Memory, ban_tokens

BLOCK = 128


class Stepper(NamedTuple):
    """
    Attributes:
      start: From a number of hypotheses an image to their first carry.
      step: From (carry, previous tokens [B, C], position) to (logits [B, C, V], carry).
      active: [B] False on images that need no caption, which then never hold a search up.
      max_words: Where a caption that has not ended is cut.
    """

    start: Callable[[int], Carry]
    step: Callable[[Carry, Array, Array], tuple[Array, Carry]]
    active: Array
    max_words: int


def in_blocks(values: Float[Array, "*n V"], filler: float) -> Float[Array, "*n blocks BLOCK"]:
    """A search over the vocabulary is quicker in two stages: for a block, and then within it."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % BLOCK)]
    return jnp.pad(values, padding, constant_values=filler).reshape(*values.shape[:-1], -1, BLOCK)


def stepper_of(model: CaptionModel, memory: Memory, active: Array, max_words: int) -> Stepper:
    def step(carry: Carry, previous: Array, position: Array) -> tuple[Array, Carry]:
        logits, carry = model.step(memory, carry, previous, position)
        return ban_tokens(logits, position), carry

    return Stepper(lambda count: model.start(memory, count, max_words), step, active, max_words)


def tempered(stepper: Stepper, temperature: float) -> Stepper:
    """Divides the logits by `temperature`: below 1, the likelier words get likelier still."""

    def step(carry: Carry, previous: Array, position: Array) -> tuple[Array, Carry]:
        logits, carry = stepper.step(carry, previous, position)
        return logits / temperature, carry

    return stepper._replace(step=step)


def ensemble(members: Sequence[Stepper]) -> Stepper:
    """Averages the members' probabilities."""
    if len(members) == 1:
        return members[0]

    def step(carries: Carry, previous: Array, position: Array) -> tuple[Array, Carry]:
        results = [m.step(c, previous, position) for m, c in zip(members, carries, strict=True)]
        log_probs = jnp.stack([jax.nn.log_softmax(logits) for logits, _ in results])
        return jax.nn.logsumexp(log_probs, axis=0), [carry for _, carry in results]

    return members[0]._replace(start=lambda count: [m.start(count) for m in members], step=step)
