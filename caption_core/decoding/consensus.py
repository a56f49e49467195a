"""Minimum Bayes risk decoding: rank a beam's captions by their CIDEr-D against the model's samples.

    score(caption) = mean over samples of CIDEr-D(caption, sample)

The most probable caption is short and vague. The one that agrees best with the model's samples is
its best guess at what agrees with the references.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from caption_core.cider.cider_d import cider_d
from caption_core.cider.ngram_table import NgramTable
from caption_core.decoding import beam, sampling
from caption_core.decoding.stepper import Stepper
from input_pipeline.text.vocabulary import END, PAD

_SAMPLES_AT_ONCE = 32  # so that memory does not grow with their number


class Consensus(NamedTuple):
    """How many samples each image gets, and the temperature that draws them."""

    samples: int
    temperature: float


def rerank(
    stepper: Stepper, found: beam.Hypotheses, consensus: Consensus, table: NgramTable
) -> beam.Hypotheses:
    """The scores become the mean CIDEr-D, less 10 for a caption that the length limit cut."""
    agreement = _mean_cider(stepper, found.tokens, consensus, table)
    scores = agreement - 10 * (found.tokens != END).all(axis=-1)
    scores = jnp.where(found.scores > -jnp.inf, scores, -jnp.inf)
    return beam.reorder(found._replace(scores=scores), jnp.argsort(-scores, stable=True))


def _mean_cider(
    stepper: Stepper, captions: Array, consensus: Consensus, table: NgramTable
) -> Float[Array, "B C"]:
    size = min(_SAMPLES_AT_ONCE, consensus.samples)
    # Every image gets the same random numbers, so its caption does not depend on its batch.
    rows = jnp.zeros(len(captions), jnp.int32)

    def summed_over_group(first: Array) -> Array:
        key = jax.random.fold_in(jax.random.PRNGKey(0), first)
        choose = sampling.sampler(key, rows, size, stepper.max_words, consensus.temperature)
        samples = sampling.roll_out(stepper, size, choose)
        wanted = first + jnp.arange(size) < consensus.samples
        references = jnp.where(wanted[:, None] & (samples != END), samples, PAD)
        return wanted.sum() * cider_d(captions, references, table)

    sums = jax.lax.map(summed_over_group, jnp.arange(0, consensus.samples, size))
    return sums.sum(axis=0) / consensus.samples
