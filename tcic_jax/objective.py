"""TCIC's cross-entropy stage (Eq. 14)."""

import dataclasses

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from caption_core.config import settings
from caption_core.modeling.dropout import Dropout
from caption_core.modeling.losses import Sums, count_tokens, cross_entropy
from input_pipeline import Batch
from input_pipeline.text.vocabulary import PAD
from tcic_jax.model import TCIC


@dataclasses.dataclass(frozen=True)
class TCICObjective:
    """L = L₀ + λ₁ L₁ + λ₂ L₂, each summed over captions, to be divided by the token count.

    Attributes:
      label_smoothing: The share of each target that is spread over the vocabulary, in L₀ (the
        captioning loss) and L₁.
      reconstruction_weight: λ₁. L₁ is the loss of decoding a caption from its own themes.
      alignment_weight: λ₂. L₂ is the distance between an image's themes and a caption's.
      encoded_captions: How many of an image's captions L₁ and L₂ cover; 0 is all.
      max_words: No caption has more, so the encoder can leave out the end token's position.
    """

    label_smoothing: float
    reconstruction_weight: float
    alignment_weight: float
    encoded_captions: int = 0
    max_words: int | None = None

    def __post_init__(self) -> None:
        names = ["reconstruction_weight", "alignment_weight", "encoded_captions"]
        rules = dict.fromkeys(names, settings.NOT_NEGATIVE)
        settings.check_values(self, {**rules, "label_smoothing": settings.RATE}, "loss.")

    def __call__(self, model: TCIC, batch: Batch, key: Array | None) -> Sums:
        dropout, captions = Dropout(key), batch.captions
        image = model.encode(batch, dropout)
        states = model.states(image, captions, dropout)
        loss = cross_entropy(*model.readout(image, states), captions, self.label_smoothing)
        terms, tokens = {"captioning": loss}, count_tokens(captions)

        captions = captions[:, : self.encoded_captions or None]  # they come in a random order
        if self.reconstruction_weight or self.alignment_weight:
            # Each caption has an encoding of its own, as each image has.
            separate = captions.reshape(-1, 1, captions.shape[-1])
            text = model.encode_captions(separate[:, 0, : self.max_words], dropout)
        if self.reconstruction_weight:
            states = model.states(text, separate, dropout)
            terms["reconstruction"] = cross_entropy(
                *model.readout(text, states), separate, self.label_smoothing
            )
            loss += self.reconstruction_weight * terms["reconstruction"]
        if self.alignment_weight:
            image_themes = image.nodes[:, None, : model.config.themes]
            caption_themes = text.nodes.reshape(*captions.shape[:2], *text.nodes.shape[1:])
            distances = theme_distance(image_themes, caption_themes)
            terms["alignment"] = jnp.where(captions[..., 0] != PAD, distances, 0).sum()
            loss += self.alignment_weight * terms["alignment"]
        return Sums(loss, tokens, terms)


def theme_distance(
    first: Float[Array, "*#n themes D"], second: Float[Array, "*#n themes D"]
) -> Float[Array, "*n"]:
    """L₂: the squared distance between theme vectors of unit length, averaged over themes."""

    def unit(themes: Array) -> Array:
        themes = themes.astype(jnp.float32)
        return themes / optax.safe_norm(themes, 1e-6, axis=-1, keepdims=True)

    return jnp.square(unit(first) - unit(second)).sum(axis=-1).mean(axis=-1)
