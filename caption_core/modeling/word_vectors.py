"""What a photo encoder's text tower knows of the words, as a start for a model's weights."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from caption_core.modeling.tied_output import FrozenOutput, Output, TiedOutput

_PRIOR_STRENGTH = 1.5  # the deviation of what a `WordPrior` first adds to the logits
# A `WordPrior`'s rows of the output layer are so much larger, and their input so much smaller, than
# they need be. Adam's steps are of one size for all weights, and so hardly move these.
_STIFFNESS = 30.0


class WordVectors:
    """The words in the space of the photos' features, along their principal axes.

    Args:
      vectors: A row for each token, which is zero where it has no vector.
      counts: How often the training captions use each token.
      photos: The whole-photo features of some training images, as the model reads them.
    """

    def __init__(
        self,
        vectors: Float[np.ndarray, "V F"],
        counts: Float[np.ndarray, " V"],
        photos: Float[np.ndarray, "n F"],
    ) -> None:
        self._counts, self.photos = counts, photos
        self._is_word = np.count_nonzero(vectors, axis=1) > 0
        centred = (vectors - vectors[self._is_word].mean(axis=0)) * self._is_word[:, None]
        _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
        is_real = spreads > 1e-4 * spreads[0]
        self.vectors, self.axes = _unit(centred), axes[is_real].T
        self._half_whitened = self.axes / np.sqrt(spreads[is_real])

    def start_embedding(self, table: nnx.Embed) -> None:
        rows = np.array(table.embedding[...])
        table.embedding[...] = self._placed_in(rows, np.linalg.norm(rows, axis=1).mean())

    def start_output(self, output: nnx.Linear, width: int) -> None:
        """The kernel's first `width` rows, and the bias, which starts as the words' frequencies."""
        rows = self._placed_in(np.array(output.kernel[:width].T), 1.0)
        output.kernel[...] = output.kernel[...].at[:width].set(rows.T)
        if output.bias is not None:
            logs = np.log1p(self._counts)
            output.bias[...] = jnp.asarray(logs - logs.mean(), jnp.float32)

    def start_projection(self, layer: nnx.Linear) -> None:
        """For a layer whose input begins with features: each then lands near its own words."""
        axes = self._half_whitened[:, : layer.out_features]
        axes = axes / max((self.photos @ axes).std(), 1e-6)
        layer.kernel[...] = layer.kernel[...].at[: len(axes), : axes.shape[1]].set(axes)

    def _placed_in(self, rows: np.ndarray, length: float) -> Array:
        placed = _unit(self.vectors @ self._half_whitened[:, : rows.shape[1]])
        rows[self._is_word, : placed.shape[1]] = length * placed[self._is_word]
        return jnp.asarray(rows)


class WordPrior(nnx.Module):
    """Adds to each word's logit its likeness to the photo, as the text tower judges that.

    A few hundred captions cannot teach what most of their words look like. They can teach a gate,
    which says at each position how much to believe the likeness. The gated photo is appended to the
    state, and the output layer has `size` more rows, which hold the words.
    """

    def __init__(self, feature_size: int, width: int, size: int, rngs: nnx.Rngs) -> None:
        self.centre = nnx.BatchStat(jnp.zeros(feature_size))
        self.axes = nnx.BatchStat(jnp.zeros((feature_size, size)))
        self.gate = nnx.Linear(width, 1, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def gist(self, whole: Float[Array, "B F"]) -> Float[Array, "B P"]:
        return jax.lax.stop_gradient((whole - self.centre[...]) @ self.axes[...])

    def __call__(
        self, states: Float[Array, "B *n D"], gist: Float[Array, "B P"] | None
    ) -> Float[Array, "B *n D+P"]:
        """With no `gist`, as when a caption is decoded from itself, it adds nothing."""
        gist = jnp.zeros((len(states), self.axes.shape[1])) if gist is None else gist
        gist = jnp.expand_dims(gist, range(1, states.ndim - 1))
        believed = 2 * jax.nn.sigmoid(self.gate(states)) * gist
        return jnp.concatenate([states, believed.astype(states.dtype)], axis=-1)

    def narrowed(
        self, output: Output, states: Float[Array, "B *n D+P"], gist: Float[Array, "B P"] | None
    ) -> tuple[Output, Array]:
        """An output layer and states that give the same logits from fewer columns.

        The likenesses depend only on the photo, so each photo's are one row of the layer.
        """
        assert not isinstance(output, FrozenOutput)
        width, bias = self.gate.in_features, None if output.bias is None else output.bias[...]
        own, (rows, likeness) = states[..., :width], jnp.split(output.kernel[...], [width])
        if gist is None:
            return TiedOutput(rows.T, bias), own
        if len(gist) >= gist.shape[1]:
            return output, states
        rows = jnp.concatenate([rows, gist @ likeness])
        return TiedOutput(rows.T, bias), self(own, jnp.eye(len(gist)))

    def start_from(self, words: WordVectors, output: nnx.Linear) -> None:
        size = self.axes.shape[1]
        axes = np.pad(words.axes[:, :size], [(0, 0), (0, max(0, size - words.axes.shape[1]))])
        centre, rows = words.photos.mean(axis=0), (words.vectors @ axes).T
        likenesses = (words.photos - centre) @ axes @ rows[:, rows.any(axis=0)]
        gain = _PRIOR_STRENGTH / max(likenesses.std(), 1e-3)
        self.centre[...], self.axes[...] = (
            jnp.asarray(centre),
            jnp.asarray(axes * gain / _STIFFNESS),
        )
        output.kernel[...] = output.kernel[...].at[-size:].set(rows * _STIFFNESS)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
