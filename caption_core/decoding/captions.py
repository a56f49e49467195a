"""The decoders, from a model and a batch to tokens. All are pure, and ready for `jax.jit`.

A caption is its words, the end token unless it hit `max_words`, and then padding. A sequence of
models decodes as an ensemble.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from caption_core.cider.ngram_table import NgramTable
from caption_core.decoding import beam, sampling
from caption_core.decoding.consensus import Consensus, rerank
from caption_core.decoding.stepper import LogitCallback, Stepper, constrained, ensemble, stepper_of
from caption_core.modeling.model import CaptionModel, Memory, ban_tokens
from input_pipeline import Batch
from input_pipeline.text.vocabulary import PAD, UNKNOWN

_CAPTIONS_AT_ONCE = 8  # whose logits `evidence` holds


class Encoded(NamedTuple):
    """An ensemble that has read a batch. It may stand for its models, with that batch."""

    members: Sequence[tuple[CaptionModel, Memory]]


Models = CaptionModel | Sequence[CaptionModel] | Encoded


def _encoded(models: Models, batch: Batch) -> Encoded:
    if isinstance(models, Encoded):
        return models
    members = [m.faster() for m in ([models] if isinstance(models, CaptionModel) else models)]
    return Encoded([(member, member.encode(batch)) for member in members])


def _stepper(
    models: Models, batch: Batch, max_words: int, logit_callback: LogitCallback | None
) -> Stepper:
    active = jnp.asarray(batch.image_mask)
    members = [stepper_of(*each, active, max_words) for each in _encoded(models, batch).members]
    return constrained(ensemble(members), logit_callback, batch)


def greedy(
    model: Models, batch: Batch, *, max_words: int, logit_callback: LogitCallback | None = None
) -> Int[Array, "B T"]:
    """Take the most probable token at each step.

    Args:
      model: A model, or a sequence of them.
      batch: The images.
      max_words: Where a caption that has not ended is cut.
      logit_callback: From (log-probabilities [B, C, V], a `DecodingState`) to the scores to choose
        by, where -inf rules a token out. A caption that is left no token stops without an end
        token.
    """
    stepper = _stepper(model, batch, max_words, logit_callback)
    return sampling.roll_out(stepper, 1, sampling.argmax)[:, 0]


def sample(
    model: Models,
    batch: Batch,
    key: Array,
    *,
    max_words: int,
    samples: int = 5,
    temperature: float | Array = 1.0,
    top_k: int | None = None,
    top_p: float | Array | None = None,
    logit_callback: LogitCallback | None = None,
) -> Int[Array, "B C T"]:
    """Draw each token from softmax(logits / temperature). `greedy` has the other arguments.

    A policy gradient needs samples of the whole distribution: no `top_k`, `top_p` or callback.

    Args:
      key: With `batch.rows`, it fixes the samples.
      samples: How many captions each image gets.
      temperature: Below 1, samples are closer to the greedy caption. It may be traced.
      top_k: Draw only among that many of the most probable tokens.
      top_p: Draw only among the fewest tokens whose probabilities add up to it. It may be traced.
    """
    known = [x for x in (temperature, top_k, top_p) if not isinstance(x, jax.core.Tracer | None)]
    if any(x <= 0 for x in known):
        raise ValueError("temperature, top_k and top_p must be positive")
    choose = sampling.sampler(key, batch.rows, samples, max_words, temperature, top_k, top_p)
    return sampling.roll_out(_stepper(model, batch, max_words, logit_callback), samples, choose)


def beam_search(
    model: Models,
    batch: Batch,
    *,
    max_words: int,
    beam_size: int,
    length_penalty: float = 0.0,
    count: int = 1,
    logit_callback: LogitCallback | None = None,
) -> beam.Hypotheses:
    """Captions ranked by log p / length ** `length_penalty`. `greedy` has the other arguments.

    The best caption is `result.tokens[:, 0]`. A place that no caption filled has a score of -inf.

    Args:
      beam_size: How many hypotheses each image keeps at each step.
      length_penalty: 0 ranks by probability alone, and more favours longer captions.
      count: The search ends once the first `count` places are settled.
    """
    if not 1 <= count <= beam_size or length_penalty < 0:
        raise ValueError("count must be from 1 to beam_size, and length_penalty 0 or more")
    stepper = _stepper(model, batch, max_words, logit_callback)
    return beam.search(stepper, beam_size, length_penalty, count)


def consensus_search(
    model: Models,
    batch: Batch,
    table: NgramTable,
    consensus: Consensus,
    *,
    max_words: int,
    beam_size: int,
    length_penalty: float = 0.0,
    logit_callback: LogitCallback | None = None,
) -> beam.Hypotheses:
    """A whole beam, ranked by its agreement with samples. `table` counts no end token."""
    stepper = _stepper(model, batch, max_words, logit_callback)
    found = beam.search(stepper, beam_size, length_penalty, count=beam_size)
    return rerank(stepper, found, consensus, table)


def weighed(model: Models, batch: Batch, *, search: Callable, **options: Any) -> tuple[Any, Array]:
    """What `search` finds, and the `evidence` for each image's best caption."""
    encoded = _encoded(model, batch)
    found = search(encoded, batch, **options)
    best = found.tokens[:, 0] if isinstance(found, beam.Hypotheses) else found
    return found, evidence(encoded, best)


def evidence(encoded: Encoded, tokens: Int[Array, "B T"]) -> Float[Array, "B T"]:
    """Each token's probability, from one pass over the whole caption."""
    models = [model for model, _ in encoded.members]
    states = [model.states(memory, tokens[:, None])[:, 0] for model, memory in encoded.members]

    def of_caption(caption: tuple[Array, list[Array]]) -> Array:
        tokens, states = caption
        logits = [m.output(x).astype(jnp.float32) for m, x in zip(models, states, strict=True)]
        allowed = ban_tokens(jnp.stack(logits), jnp.arange(len(tokens)))
        return jax.nn.softmax(allowed)[:, jnp.arange(len(tokens)), tokens].mean(axis=0)

    return jax.lax.map(of_caption, (tokens, states), batch_size=_CAPTIONS_AT_ONCE)


def log_probability(model: Models, batch: Batch) -> Float[Array, "B C"]:
    """Σ log p(token | image, earlier tokens) over each of `batch.captions`, but its padding.

    p is the decoders' distribution, which leaves the special tokens out. As that would make any
    caption with a rare word impossible, the unknown token keeps the model's own probability.
    """
    tokens = batch.captions

    def token_log_probs(member: CaptionModel, memory: Memory) -> Float[Array, "B C T"]:
        logits = member.logits(memory, tokens)
        allowed = ban_tokens(logits, jnp.arange(tokens.shape[-1]))
        decodable = jnp.take_along_axis(jax.nn.log_softmax(allowed), tokens[..., None], axis=-1)
        unknown = logits[..., UNKNOWN] - jax.nn.logsumexp(logits, axis=-1)
        return jnp.where(tokens == UNKNOWN, unknown, decodable[..., 0])

    by_member = jnp.stack([token_log_probs(*each) for each in _encoded(model, batch).members])
    mean = jax.nn.logsumexp(by_member, axis=0) - jnp.log(len(by_member))
    return jnp.where(tokens != PAD, mean, 0).sum(axis=-1)
