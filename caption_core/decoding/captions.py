"""The decoders, from a model and a batch to tokens. All are pure, and ready for `jax.jit`.

A caption is its words, the end token unless it hit `max_words`, and then padding. A sequence of
models decodes as an ensemble.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Int

from caption_core.cider.ngram_table import NgramTable
from caption_core.decoding import beam, sampling
from caption_core.decoding.consensus import Consensus, rerank
from caption_core.decoding.stepper import Stepper, ensemble, stepper_of
from caption_core.modeling.model import CaptionModel
from input_pipeline import Batch

Models = CaptionModel | Sequence[CaptionModel]


def _stepper(models: Models, batch: Batch, max_words: int) -> Stepper:
    members = [models] if isinstance(models, CaptionModel) else models
    active = jnp.asarray(batch.image_mask)
    return ensemble([stepper_of(m, m.encode(batch), active, max_words) for m in members])


def greedy(model: Models, batch: Batch, *, max_words: int) -> Int[Array, "B T"]:
    return sampling.roll_out(_stepper(model, batch, max_words), 1, sampling.argmax)[:, 0]


def sample(
    model: Models,
    batch: Batch,
    key: Array,
    *,
    max_words: int,
    samples: int = 5,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> Int[Array, "B C T"]:
    """Draw `samples` captions an image. A policy gradient needs the last three as they are."""
    if temperature <= 0 or (top_k is not None and top_k < 1) or (top_p is not None and top_p <= 0):
        raise ValueError("temperature, top_k and top_p must be positive")
    choose = sampling.sampler(key, batch.rows, samples, max_words, temperature, top_k, top_p)
    return sampling.roll_out(_stepper(model, batch, max_words), samples, choose)


def beam_search(
    model: Models,
    batch: Batch,
    *,
    max_words: int,
    beam_size: int,
    length_penalty: float = 0.0,
    count: int = 1,
) -> beam.Hypotheses:
    """Captions ranked by log-probability / length ** `length_penalty`; the best is [:, 0].

    The search ends once the first `count` are settled, so later places may be unfilled.
    """
    if not 1 <= count <= beam_size or length_penalty < 0:
        raise ValueError("count must be from 1 to beam_size, and length_penalty 0 or more")
    return beam.search(_stepper(model, batch, max_words), beam_size, length_penalty, count)


def consensus_search(
    model: Models,
    batch: Batch,
    table: NgramTable,
    consensus: Consensus,
    *,
    max_words: int,
    beam_size: int,
    length_penalty: float = 0.0,
) -> beam.Hypotheses:
    """A whole beam, ranked by its agreement with samples. `table` counts no end token."""
    stepper = _stepper(model, batch, max_words)
    found = beam.search(stepper, beam_size, length_penalty, count=beam_size)
    return rerank(stepper, found, consensus, table)
