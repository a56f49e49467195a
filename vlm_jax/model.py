"""SmolVLM (Marafioti et al., 2025) as a captioner: a Llama answers a prompt that holds a photo."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.losses import Sums, count_tokens, cross_entropy
from caption_core.modeling.model import CaptionModel, Frozen, frozen_of, shift_right
from caption_core.modeling.tied_output import TiedOutput
from input_pipeline import Batch
from input_pipeline.data.batch import CUES
from input_pipeline.text.vocabulary import PAD, START, UNKNOWN
from vlm_jax.config import VLMConfig
from vlm_jax.llama import Llama, Seen

_NEVER = -100.0  # added to the logits of our special tokens, which only borrow their rows
_FIXED_PARTS = ("prompt_keys", "prompt_values", "prompt_mask", "prompt_start")


class Prompt(NamedTuple):
    """An image's chat up to its caption, which all of its captions share."""

    seen: Seen
    mask: Bool[Array, "B P"]  # False on padding among the photo's tokens and the question's
    start: Int[Array, " B"]  # the question's last token, which stands for our start token


class VLM(CaptionModel):
    def __init__(self, config: VLMConfig, rngs: nnx.Rngs) -> None:
        self.config, base = config, config.base
        width, dtype = base.llama.hidden_size, config.dtype
        self.before = Frozen.blank((len(base.opening), width))
        self.marks = Frozen.blank((2, width))
        self.tokens = Frozen.blank((config.vocabulary.size, width), dtype)
        self.decoder = Llama(base.llama, config.rank, dtype, rngs)
        self.head = None if base.is_tied else Frozen.blank(self.tokens.shape, dtype)

    def read_frozen(self) -> dict[str, np.ndarray]:
        config, blanks, weights = self.config, frozen_of(self), {}
        for name, values in config.base.weights(config.vocabulary):
            if values.shape != blanks[name].shape:
                raise config.base.tensors.refusal(f"{name} is not of config.json's size")
            weights[name] = values.astype(blanks[name].dtype, copy=False)
        return weights

    @property
    def output(self) -> TiedOutput:  # type: ignore[override]
        table = (self.tokens if self.head is None else self.head)[...]
        is_special = jnp.isin(jnp.arange(len(table)), jnp.array([PAD, START, UNKNOWN]))
        return TiedOutput(table, jnp.where(is_special, _NEVER, 0))

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Prompt:
        if self.config.adapt_prompt or not self.config.rank:
            return self._prompt(self.decoder, batch)
        parts = batch.extras if _FIXED_PARTS[0] in batch.extras else self.fixed_parts(batch)
        *seen, mask, start = (jnp.asarray(parts[name]) for name in _FIXED_PARTS)
        return Prompt(Seen(*(x.swapaxes(0, 1).astype(jnp.float32) for x in seen)), mask, start)

    def fixed_parts(self, batch: Batch) -> dict[str, Array]:
        """Adapters that begin with the caption leave all before it as it was published."""
        if self.config.adapt_prompt or not self.config.rank:
            return {}
        seen, mask, start = self._prompt(self.decoder.as_published(), batch)
        keys, values = (x.swapaxes(0, 1).astype(jnp.float16) for x in seen)  # 2 MB an image
        return dict(zip(_FIXED_PARTS, (keys, values, mask, start), strict=True))

    def _prompt(self, decoder: Llama, batch: Batch) -> Prompt:
        photos, count = batch.features.astype(jnp.float32), len(batch.features)
        question = jnp.asarray(batch.extras.get(CUES, [self.config.question] * count))
        before, after = jnp.tile(self.before[...], (count, 1, 1)), self._embed(question[:, :-1])
        x = jnp.concatenate([before, photos / self.config.feature_scale, after], axis=1)
        masks = [jnp.ones(before.shape[:2], bool), batch.region_mask, question[:, :-1] != PAD]
        mask = jnp.concatenate(masks, axis=1)
        visible = jnp.tri(x.shape[1], dtype=bool) & mask[:, None]
        _, seen, _ = decoder(x[:, None], mask.cumsum(axis=1) - 1, [], visible, mask[:, None])
        return Prompt(seen, mask, question[:, -1])

    def states(
        self, memory: Prompt, captions: Int[Array, "B C T"], dropout: Dropout = NO_DROPOUT
    ) -> Float[Array, "B C T D"]:
        return self._read_whole(memory, captions)[0]

    def photo_attention(
        self, memory: Prompt, captions: Int[Array, "B C T"], regions: int
    ) -> Float[Array, "B C T N"]:
        """Of the attention that the photo gets, each region's share, over all layers and heads."""
        photo = slice(len(self.before), len(self.before) + regions)
        weights = self._read_whole(memory, captions)[2][..., photo].sum(axis=0)
        return weights / weights.sum(axis=-1, keepdims=True)

    def start(self, memory: Prompt, hypotheses: int, max_words: int) -> Seen:
        """An empty cache, with its layers after B and C, by which a beam reorders it."""
        layers, images, _, groups, _, size = memory.seen.keys.shape
        empty = jnp.zeros((images, hypotheses, layers, groups, max_words, size))
        return Seen(empty, empty)

    def step(
        self, memory: Prompt, carry: Seen, previous: Int[Array, "B C"], position: Int[Array, ""]
    ) -> tuple[Float[Array, "B C V"], Seen]:
        cache = jax.tree.map(lambda x: jnp.moveaxis(x, 2, 0), carry)
        visible = jnp.append(jnp.arange(carry.keys.shape[4]) < position, True)
        tokens = previous[..., None]
        states, own, _ = self._read(memory, tokens, tokens != PAD, position, visible[None], cache)
        carry = jax.tree.map(
            lambda old, new: old.at[..., position, :].set(jnp.moveaxis(new[..., 0, :], 0, 2)),
            carry,
            own,
        )
        return self.output(states[:, :, 0]), carry

    def _read_whole(self, prompt: Prompt, captions: Array) -> tuple[Array, Seen, Array]:
        visible = jnp.tri(captions.shape[2], dtype=bool)
        return self._read(prompt, shift_right(captions), captions != PAD, 0, visible)

    def _read(
        self,
        prompt: Prompt,
        tokens: Int[Array, "B C T"],
        real: Bool[Array, "B C T"],
        first: int | Array,
        visible: Bool[Array, "T S"],
        *cache: Seen,
    ) -> tuple[Array, Seen, Array]:
        """`tokens` from a caption's position `first`. They see the prompt and the `visible`."""
        images, _, count = tokens.shape
        positions = prompt.mask.sum(axis=1, keepdims=True) + first + jnp.arange(count)
        masks = [jnp.tile(prompt.mask[:, None], (1, count, 1)), jnp.tile(visible, (images, 1, 1))]
        x = self._embed(jnp.where(tokens == START, prompt.start[:, None, None], tokens))
        visible = jnp.concatenate(masks, axis=-1)
        return self.decoder(x, positions, [prompt.seen, *cache], visible, real)

    def _embed(self, tokens: Int[Array, "*n"]) -> Float[Array, "*n D"]:
        table, marks = jnp.asarray(self.tokens[...]), jnp.asarray(self.marks[...])
        beyond = tokens - len(table)
        return jnp.where(beyond[..., None] < 0, table[tokens], marks[jnp.maximum(beyond, 0)])


def cross_entropy_objective(model: VLM, batch: Batch, key: Array) -> Sums:
    states = model.states(model.encode(batch), batch.captions)
    loss = cross_entropy(model.output, states, batch.captions)
    return Sums(loss, count_tokens(batch.captions), {})
