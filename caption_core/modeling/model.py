"""What the trainer and the decoders ask of a model. `input_pipeline.data.batch` names the axes."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.tied_output import Output
from caption_core.modeling.word_vectors import WordVectors
from input_pipeline import Batch
from input_pipeline.text.vocabulary import END, PAD, START, UNKNOWN

Memory: TypeAlias = Any  # a pytree that is computed once an image, never copied or reordered
Carry: TypeAlias = Any  # a pytree of [B, C, ...]: what each hypothesis remembers
Weights: TypeAlias = dict[str, Array]  # by dotted name, such as "output.kernel"


class Frozen(nnx.Variable):
    """A weight that is never trained, and so has no gradient or optimiser state, and is not saved.

    A model builds it blank, and gives its values in `read_frozen`.
    """

    @classmethod
    def blank(cls, shape: tuple[int, ...], dtype: Any = jnp.float32) -> "Frozen":
        """Of NaNs, or their bits, so that a model that was never filled in cannot pass for one."""
        return cls(jnp.full(shape, jnp.nan if jnp.issubdtype(dtype, jnp.floating) else -1, dtype))


class CaptionModel(nnx.Module):
    """A captioner. Subclasses give `encode`, `start`, `step`, `states` and an `output` layer.

    Training reads whole captions with `states`, and decoding writes one token at a time with
    `step`. The two must agree: `caption_core.check_family` tests that, and the other rules.
    """

    output: Output

    # Weights with one slice for each word, label, predicate, concept or scene:
    # name -> ("words" or a key of Schema.names, axis). `init_from` matches the slices by name.
    named_axes: ClassVar[Mapping[str, tuple[str, int]]] = {}

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Memory:
        """The memory: all that depends on the image alone. It must not read the captions."""
        raise NotImplementedError

    def start(self, memory: Memory, hypotheses: int, max_words: int) -> Carry:
        """The carry before the first word: a pytree of [B, hypotheses, ...].

        Args:
          memory: From `encode`.
          hypotheses: C, the number of beams or samples for each image.
          max_words: The most steps that will follow, for the size of a cache.
        """
        raise NotImplementedError

    def step(
        self, memory: Memory, carry: Carry, previous: Int[Array, "B C"], position: Int[Array, ""]
    ) -> tuple[Float[Array, "B C V"], Carry]:
        """The float32 logits of the token at `position`, and the next carry.

        Args:
          memory: From `encode`.
          carry: From `start` or the last step. A beam reorders it along its second axis.
          previous: The token before `position`, which at first is the start token.
          position: From 0.
        """
        raise NotImplementedError

    def states(
        self, memory: Memory, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> Float[Array, "B C T D"]:
        """Teacher forcing: at each position, the state that predicts the token there."""
        raise NotImplementedError

    def readout(self, memory: Memory, states: Float[Array, "B C T D"]) -> tuple[Output, Array]:
        """What a loss takes: `output` and `states`, or a cheaper pair with the same logits."""
        return self.output, states

    def logits(
        self, memory: Memory, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> Float[Array, "B C T V"]:
        """Teacher forcing: at each position, the logits of the token there."""
        return self.output(self.states(memory, captions, dropout)).astype(jnp.float32)

    def __call__(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Float[Array, "B C T V"]:
        return self.logits(self.encode(batch, dropout), batch.captions, dropout)

    def faster(self) -> Self:
        """What the steps and the decoders run: a model with the same weights, logits and gradients.

        It need have no forward derivative, and its `states` at padding need mean nothing.
        """
        return self

    def fixed_parts(self, batch: Batch) -> dict[str, Array]:
        """Arrays [B, ...] of `encode`'s that no trained weight and no dropout goes into.

        The trainer may compute them once for each image, and hand them back in `batch.extras`.
        """
        return {}

    def record(self, carry: Carry) -> Any:
        """What the RL step should keep of each sampling step, as a pytree of [B, C, ...]."""
        return None

    def with_records(self, memory: Memory, records: Any) -> Memory:
        """A memory with which `states`, given the samples, need not repeat the sampler's work.

        `records` are [T, B, C, ...], and zero once every sample has ended.
        """
        return memory

    def read_frozen(self) -> Mapping[str, np.ndarray]:
        """The values of its `Frozen` weights, by dotted name. It may be called on an outline."""
        return {}

    def calibrate(self, batch: Batch) -> None:
        """Fit new weights to the scale of the data. The trainer calls it once, before step 0."""

    def start_from_words(self, words: WordVectors) -> None:
        """Under `word_vectors=true`, set new weights by what the encoder knows of the words."""


def ban_tokens(logits: Float[Array, "*n V"], position: Int[Array, "*#n"]) -> Float[Array, "*n V"]:
    """Set -inf on the padding, start and unknown tokens, and at position 0 on the end token."""
    token = jnp.arange(logits.shape[-1])
    never = (token == PAD) | (token == START) | (token == UNKNOWN)
    is_end = np.arange(logits.shape[-1]) == END  # as a constant, it spares a GPU some kernels
    too_soon = is_end & (jnp.asarray(position)[..., None] == 0)
    return jnp.where(never | too_soon, -jnp.inf, logits)


def shift_right(captions: Int[Array, "B C T"]) -> Int[Array, "B C T"]:
    """The token before each position: the start token, and then all but the last."""
    return jnp.pad(captions[..., :-1], ((0, 0), (0, 0), (1, 0)), constant_values=START)


Model = TypeVar("Model", bound=CaptionModel)


def _name(path: tuple) -> str:
    return ".".join(map(str, path))


def weights_of(model: CaptionModel) -> Weights:
    """The model's arrays that are trained and saved, by dotted name."""
    return _arrays(nnx.state(model, nnx.Not(Frozen)))


def frozen_of(model: CaptionModel) -> Weights:
    """Its other arrays."""
    return _arrays(nnx.state(model, Frozen))


def _arrays(state: nnx.State) -> Weights:
    return {_name(path): variable.get_value() for path, variable in nnx.to_flat_state(state)}


def with_weights(model: Model, weights: Mapping[str, Any]) -> Model:
    """A copy of `model` that holds `weights`: all of the trained ones, and any frozen."""
    structure, state = nnx.split(model)
    arrays = {**frozen_of(model), **weights}
    flat = [(path, v.replace(arrays[_name(path)])) for path, v in nnx.to_flat_state(state)]
    return nnx.merge(structure, nnx.from_flat_state(flat))
