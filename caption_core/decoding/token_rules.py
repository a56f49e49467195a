"""The built-in constraints on the device: each rules tokens out by setting them to -inf."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from caption_core.decoding.repeats import Repeats
from caption_core.decoding.stepper import DecodingState, LogitCallback, apply_callback
from caption_core.decoding.subword_loops import SubwordLoops
from caption_core.decoding.word_rules import WordRules
from input_pipeline.text.vocabulary import END, PAD


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TokenRules:
    """A logit callback that is a pytree, so that one compiled search serves any words.

    Attributes:
      prefix: The token that each position must hold, or padding where it is free.
      min_words: The first position at which a caption may end.
      banned_tokens: True on the tokens that are never written.
      banned_phrases: Token sequences that are never completed, padded on the left.
      logit_callback: The user's own. It runs first, so it cannot undo the other rules.
      no_repeat_ngram_size: No n-gram of this length occurs twice; 0 allows any.
      repeats: The repeats that are allowed. This rule gives way where the others leave no choice.
      words: For sub-words, these take the place of the bans and the least length.
    """

    prefix: Int[Array | np.ndarray, " T"]
    min_words: Int[Array | np.ndarray, ""]
    banned_tokens: Bool[Array | np.ndarray, " V"]
    banned_phrases: Int[Array | np.ndarray, "phrases length"]
    logit_callback: LogitCallback | None
    no_repeat_ngram_size: int = dataclasses.field(metadata={"static": True})
    repeats: Repeats | SubwordLoops | None = None
    words: WordRules | None = dataclasses.field(default=None, metadata={"static": True})

    def __call__(self, log_probs: Float[Array, "B C V"], state: DecodingState) -> Array:
        if self.logit_callback is not None:
            log_probs = apply_callback(self.logit_callback, log_probs, state)
        token, forced = jnp.arange(log_probs.shape[-1]), jnp.asarray(self.prefix)[state.position]
        off_prefix = (forced != PAD) & (token != forced)
        too_short = (token == END) & (state.position < self.min_words)
        log_probs = jnp.where(self.banned_tokens | off_prefix | too_short, -jnp.inf, log_probs)
        log_probs = _ban_completions(log_probs, state, jnp.asarray(self.banned_phrases))
        if self.no_repeat_ngram_size:
            ngrams = _ngrams(state.tokens, self.no_repeat_ngram_size)
            log_probs = _ban_completions(log_probs, state, ngrams)
        if self.repeats:
            loopless = _ban_loops(log_probs, state, self.repeats)
            has_choice = (loopless > -jnp.inf).any(axis=-1, keepdims=True)
            log_probs = jnp.where(has_choice, loopless, log_probs)
        return self.words(log_probs, state) if self.words else log_probs


def _ban_loops(
    log_probs: Float[Array, "B C V"], state: DecodingState, repeats: Repeats | SubwordLoops
) -> Array:
    """Rule out the tokens that would complete a run which has reached its limit, or an echo."""
    if isinstance(repeats, SubwordLoops):
        return repeats(log_probs, state)
    if repeats.size >= state.tokens.shape[-1]:
        return log_probs
    runs = _ngrams(state.tokens, repeats.size)
    times = (runs[..., :, None, :] == runs[..., None, :, :]).all(axis=-1).sum(axis=-1)
    is_spent = times >= repeats.limit_of(runs)
    log_probs = _ban_completions(log_probs, state, jnp.where(is_spent[..., None], runs, PAD))

    tail = state.last_tokens(2 * repeats.size - 1)
    echo = jnp.tile(tail[..., : repeats.size], 2)
    is_odd = (echo[..., :-1] == tail).all(axis=-1) & (repeats.limit_of(echo) == 1)
    banned = jnp.where(is_odd[..., None], echo[..., -1:], PAD)
    last = state.last_tokens(1)
    stutter = jnp.where(repeats.limit_of(last)[..., None] == 1, last, PAD)
    banned = jnp.concatenate([banned, stutter], axis=-1)
    return jnp.put_along_axis(log_probs, banned, -jnp.inf, axis=-1, inplace=False)


def _ngrams(tokens: Int[Array, "B C T"], n: int) -> Int[Array, "B C ngrams n"]:
    """Those that are not written in full yet end in padding, which is banned already."""
    return tokens[..., jnp.arange(tokens.shape[-1] - n + 1)[:, None] + jnp.arange(n)]


def _ban_completions(
    log_probs: Float[Array, "B C V"], state: DecodingState, phrases: Int[Array, "... phrases n"]
) -> Float[Array, "B C V"]:
    """Rule out a phrase's last token wherever a hypothesis ends in all its others."""
    context, last = phrases[..., :-1], phrases[..., -1]
    matches = (context == state.last_tokens(context.shape[-1])[:, :, None]) | (context == PAD)
    banned = jnp.where(matches.all(axis=-1), last, PAD)
    return jnp.put_along_axis(log_probs, banned, -jnp.inf, axis=-1, inplace=False)
