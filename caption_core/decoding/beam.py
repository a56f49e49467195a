"""Batched beam search."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from caption_core.config.settings import check_length_penalty
from caption_core.decoding.stepper import BLOCK, Stepper, in_blocks
from input_pipeline.text.vocabulary import END, PAD, START


class Hypotheses(NamedTuple):
    """Each image's captions, best first. Places that no caption filled have a score of -inf."""

    tokens: Int[Array, "B C T"]
    log_probabilities: Float[Array, "B C"]
    scores: Float[Array, "B C"]  # log-probability / length ** penalty, the end token counted


def search(stepper: Stepper, size: int, length_penalty: float, count: int = 1) -> Hypotheses:
    """Keep `size` live and `size` finished hypotheses an image.

    A hypothesis finishes when its end token is among a step's best `size` continuations, or at
    the length limit. An image is searched for as long as a live hypothesis could still be among
    its best `count`.
    """
    shape, limit = (len(stepper.active), size), stepper.max_words
    if isinstance(length_penalty, int | float) and length_penalty > 0:  # it may be traced
        check_length_penalty("The length penalty", length_penalty, limit)
        length_penalty = float(length_penalty)  # a power of two ints could pass int32

    def could_win(live: Hypotheses, finished: Hypotheses) -> Array:
        # A log-probability only falls, and is divided by the most at the limit.
        best_case = live.log_probabilities[:, 0] / limit**length_penalty
        return stepper.active & (best_case > finished.scores[:, count - 1])

    def unfinished(loop: Any) -> Array:
        position, live, finished, _, _ = loop
        return (position < limit) & could_win(live, finished).any()

    def extend(loop: Any) -> Any:
        position, live, finished, previous, carry = loop
        logits, carry = stepper.step(carry, previous, position)
        log_probs, parents, tokens = _best_continuations(logits, live.log_probabilities)
        candidates = Hypotheses(
            reorder(live.tokens, parents).at[:, :, position].set(tokens),
            log_probs,
            log_probs / (position + 1.0) ** length_penalty,
        )
        ends = (tokens == END) | (position + 1 == limit)
        ranks_high = jnp.arange(tokens.shape[1]) < size
        finishing = _only(candidates, ends & ranks_high & could_win(live, finished)[:, None])
        both = jax.tree.map(lambda *sets: jnp.concatenate(sets, axis=1), finished, finishing)
        finished = reorder(both, jax.lax.top_k(both.scores, size)[1])

        going_on = _only(candidates, ~ends)
        kept = jax.lax.top_k(going_on.log_probabilities, size)[1]
        carry = reorder(carry, reorder(parents, kept))
        return position + 1, reorder(going_on, kept), finished, reorder(tokens, kept), carry

    nothing = jnp.full(shape, -jnp.inf, jnp.float32)
    empty = Hypotheses(jnp.full((*shape, limit), PAD, jnp.int32), nothing, nothing)
    # All beams start alike, so only the first is alive.
    live = empty._replace(log_probabilities=nothing.at[:, 0].set(0))
    first = (jnp.int32(0), live, empty, jnp.full(shape, START, jnp.int32), stepper.start(size))
    return jax.lax.while_loop(unfinished, extend, first)[2]


def _best_continuations(
    logits: Float[Array, "B C V"], so_far: Float[Array, "B C"]
) -> tuple[Array, Array, Array]:
    """The log-probabilities, parents and tokens of the best 2C: at most C of them can end."""
    images, size, vocabulary = logits.shape
    # No beam gives more than its best C words and its end token, so only those are normalised.
    each = min(size + 1, vocabulary)
    best, tokens = _top_k(logits.reshape(-1, vocabulary), each)
    best = best.reshape(images, size, each)
    normaliser = best[..., 0] + jnp.log(jnp.exp(logits - best[..., :1]).sum(axis=-1))
    totals = best + (so_far - normaliser)[..., None]
    log_probs, places = jax.lax.top_k(totals.reshape(images, -1), 2 * size)
    return log_probs, places // each, reorder(tokens.reshape(images, -1), places)


def _top_k(logits: Float[Array, "n V"], k: int) -> tuple[Array, Array]:
    """The best k lie in the k blocks with the highest maxima, so only those are ranked."""
    if logits.shape[1] <= k * BLOCK:
        return jax.lax.top_k(logits, k)
    # In their own order, so that a tie goes to the lower token.
    blocks = jnp.sort(jax.lax.top_k(in_blocks(logits, -jnp.inf).max(axis=-1), k)[1])
    tokens = (blocks[..., None] * BLOCK + jnp.arange(BLOCK)).reshape(len(logits), -1)
    theirs = jnp.take_along_axis(logits, tokens, axis=1, mode="fill", fill_value=-jnp.inf)
    best, places = jax.lax.top_k(theirs, k)
    return best, reorder(tokens, places)


def _only(hypotheses: Hypotheses, keep: Array) -> Hypotheses:
    return hypotheses._replace(
        log_probabilities=jnp.where(keep, hypotheses.log_probabilities, -jnp.inf),
        scores=jnp.where(keep, hypotheses.scores, -jnp.inf),
    )


def reorder(tree: Any, places: Int[Array, "B C"]) -> Any:
    """Reorder each image's hypotheses."""
    images = jnp.arange(len(places))[:, None]
    return jax.tree.map(lambda x: x.at[images, places].get(mode="promise_in_bounds"), tree)
