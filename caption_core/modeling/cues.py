"""Facts as a model of whole words reads them: each word of a value, marked with its column."""

import zlib

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from caption_core.modeling.dropout import Dropout
from input_pipeline import Schema, UserError
from input_pipeline.text.facts import MOST_COLUMNS, Facts
from input_pipeline.text.vocabulary import UNKNOWN

_HASHED = 1024  # rows for the words that no caption has, so that no table need list them
_HIDDEN = 0.1  # the share that training hides, as a new photo may lack a fact


def word_cues(config: ConfigDict, schema: Schema, facts: Facts, prompt: str | None) -> list[int]:
    """A family's `cues` by default."""
    if prompt is not None:
        raise UserError(f"{config.family} takes no prompt. Leave it out, or use the family vlm.")
    if facts and not schema.facts:
        raise UserError("This model learnt without facts. Leave them out, or fit with --facts.")
    vocabulary, cues = schema.vocabulary, []
    for column, name in enumerate(schema.facts.names):
        words = vocabulary.tokenize(facts.get(name, ""))
        for word, token in zip(words, vocabulary.encode_known(words), strict=True):
            hashed = vocabulary.size + zlib.crc32(f"{column} {word}".encode()) % _HASHED
            cues.append((hashed if token <= UNKNOWN else token) * MOST_COLUMNS + column)
    return cues


def cue_names(schema: Schema, facts: Facts) -> list[str]:
    """One for each of `word_cues`."""
    split, names = schema.vocabulary.tokenize, schema.facts.names
    return [f"{name}: {word}" for name in names for word in split(facts.get(name, ""))]


class CueEmbedding(nnx.Module):
    """A word's embedding plus its column's. A word that training never saw adds nothing."""

    def __init__(self, columns: int, width: int, deviation: float, rngs: nnx.Rngs) -> None:
        self.gain = deviation * width**0.5  # so that rows which start at 0 soon count
        init = nnx.initializers.normal(deviation)
        self.columns = nnx.Embed(columns, width, embedding_init=init, rngs=rngs)
        self.hashed = nnx.Embed(_HASHED, width, embedding_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(
        self, cues: Int[Array, "B P"], words: nnx.Embed, dropout: Dropout
    ) -> tuple[Float[Array, "B P D"], Bool[Array, "B P"]]:
        tokens, columns = jnp.divmod(cues, MOST_COLUMNS)
        beyond = tokens - words.num_embeddings
        known = words(jnp.where(beyond < 0, tokens, 0))
        others = self.gain * self.hashed(jnp.maximum(beyond, 0))
        vectors = jnp.where(beyond[..., None] < 0, known, others)
        # From the right, where the cues are, so that padding changes no mask.
        is_shown = dropout.by_position(jnp.ones((*cues.shape, 1)), _HIDDEN)[:, ::-1, 0] > 0
        return vectors + self.columns(columns), (cues > 0) & is_shown
