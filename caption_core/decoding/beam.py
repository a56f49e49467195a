"""Batched beam search."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from caption_core.config.settings import check_length_penalty
from caption_core.decoding.stepper import BLOCK, Stepper, in_blocks
from caption_core.modeling.model import Carry
from input_pipeline.target import on_cpu
from input_pipeline.text.vocabulary import END, PAD, START


class Hypotheses(NamedTuple):
    """Each image's captions, best first. Places that no caption filled have a score of -inf."""

    tokens: Int[Array, "B C T"]
    log_probabilities: Float[Array, "B C"]
    scores: Float[Array, "B C"]  # log-probability / length ** penalty, the end token counted


class _BeamState(NamedTuple):
    position: Int[Array, ""]
    live: Hypotheses
    finished: Hypotheses
    previous: Int[Array, "B C"]  # each live hypothesis's last token
    carry: Carry  # of the live hypotheses


def search(stepper: Stepper, size: int, length_penalty: float, count: int = 1) -> Hypotheses:
    """Each image's best captions by log p(caption) / length ** `length_penalty`.

    A hypothesis finishes when its end token is among a step's best `size` continuations, or at
    the length limit.

    Args:
      stepper: The model, with any constraints.
      size: How many live hypotheses, and how many finished ones, each image keeps.
      length_penalty: 0 ranks by probability alone, and more favours longer captions.
      count: The search goes on while a live hypothesis could still be among the best `count`.
    """
    shape, limit = (len(stepper.active), size), stepper.max_words
    if isinstance(length_penalty, int | float) and length_penalty > 0:  # it may be traced
        check_length_penalty("The length penalty", length_penalty, limit)
        length_penalty = float(length_penalty)  # a power of two ints could pass int32

    def could_improve(state: _BeamState) -> Array:
        # A log-probability only falls, and is divided by the most at the limit.
        best_case = state.live.log_probabilities[:, 0] / limit**length_penalty
        return stepper.active & (best_case > state.finished.scores[:, count - 1])

    def should_continue(state: _BeamState) -> Array:
        return (state.position < limit) & could_improve(state).any()

    def extend(state: _BeamState) -> _BeamState:
        position, is_open = state.position, could_improve(state)[:, None]
        if on_cpu():  # where a model may skip padding, which a settled image then is
            state = state._replace(previous=jnp.where(is_open, state.previous, PAD))
        log_probs, parents, tokens, carry = _best_continuations(stepper, state)
        candidates = Hypotheses(
            reorder(state.live.tokens, parents).at[:, :, position].set(tokens),
            log_probs,
            log_probs / (position + 1.0) ** length_penalty,
        )
        ends = (tokens == END) | (position + 1 == limit)
        ranks_high = jnp.arange(tokens.shape[1]) < size
        finishing = _only(candidates, ends & ranks_high & is_open)
        finished = jax.tree.map(lambda *sets: jnp.concatenate(sets, 1), state.finished, finishing)

        continuing = _only(candidates, ~ends & is_open)  # or a callback's bonus could reopen it
        kept = jax.lax.top_k(continuing.log_probabilities, size)[1]
        return _BeamState(
            position=position + 1,
            live=reorder(continuing, kept),
            finished=reorder(finished, jax.lax.top_k(finished.scores, size)[1]),
            previous=reorder(tokens, kept),
            carry=reorder(carry, reorder(parents, kept)),
        )

    unfilled = jnp.full(shape, -jnp.inf, jnp.float32)
    empty = Hypotheses(jnp.full((*shape, limit), PAD, jnp.int32), unfilled, unfilled)
    first = _BeamState(
        position=jnp.int32(0),
        # All of a beam's hypotheses start the same, so only the first is alive.
        live=empty._replace(log_probabilities=unfilled.at[:, 0].set(0)),
        finished=empty,
        previous=jnp.full(shape, START, jnp.int32),
        carry=stepper.start(size),
    )
    return jax.lax.while_loop(should_continue, extend, first).finished


def _best_continuations(stepper: Stepper, state: _BeamState) -> tuple[Array, Array, Array, Carry]:
    """The log-probabilities, parents and tokens of each image's best 2C, and the parents' carry.

    At most C of them end, which leaves C to go on.
    """
    logits, carry = stepper.step(state.carry, state.previous, state.position)
    if stepper.constrain:
        logits = stepper.constrain(logits, state.position, state.live.tokens)
    images, size, vocabulary = logits.shape
    # No hypothesis gives more than its best C words and its end token.
    per_parent = min(size + 1, vocabulary)
    best, tokens = _top_k(logits.reshape(-1, vocabulary), per_parent)
    best, offsets = best.reshape(images, size, per_parent), state.live.log_probabilities
    if not stepper.constrain:  # the log-softmax is then still to take, and only of the best
        offsets -= best[..., 0] + jnp.log(jnp.exp(logits - best[..., :1]).sum(axis=-1))
    log_probs, places = jax.lax.top_k((best + offsets[..., None]).reshape(images, -1), 2 * size)
    return log_probs, places // per_parent, reorder(tokens.reshape(images, -1), places), carry


def _top_k(logits: Float[Array, "n V"], k: int) -> tuple[Array, Array]:
    """The best k lie in the k blocks with the highest maxima, so only those are ranked."""
    if logits.shape[1] <= k * BLOCK:
        return jax.lax.top_k(logits, k)
    # In their own order, so that a tie goes to the lower token.
    blocks = jnp.sort(jax.lax.top_k(in_blocks(logits, -jnp.inf).max(axis=-1), k)[1])
    tokens = (blocks[..., None] * BLOCK + jnp.arange(BLOCK)).reshape(len(logits), -1)
    shortlist = jnp.take_along_axis(logits, tokens, axis=1, mode="fill", fill_value=-jnp.inf)
    best, places = jax.lax.top_k(shortlist, k)
    return best, reorder(tokens, places)


def _only(hypotheses: Hypotheses, keep: Array) -> Hypotheses:
    return hypotheses._replace(
        log_probabilities=jnp.where(keep, hypotheses.log_probabilities, -jnp.inf),
        scores=jnp.where(keep, hypotheses.scores, -jnp.inf),
    )


def reorder(tree: Any, places: Int[Array, "B C"]) -> Any:
    """result[b, c] = x[b, places[b, c]], for each array x in `tree`."""
    images = jnp.arange(len(places))[:, None]
    return jax.tree.map(lambda x: x.at[images, places].get(mode="promise_in_bounds"), tree)
