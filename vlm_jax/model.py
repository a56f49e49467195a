"""SmolVLM (Marafioti et al., 2025) as a captioner: a Llama answers a prompt that holds a photo."""

import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from caption_core.modeling.dropout import NO_DROPOUT, Dropout
from caption_core.modeling.losses import Sums, count_tokens, cross_entropy
from caption_core.modeling.model import CaptionModel, Frozen, shift_right
from caption_core.modeling.tied_output import FrozenOutput
from input_pipeline import Batch
from input_pipeline.data.batch import CUES
from input_pipeline.text.vocabulary import PAD, START, UNKNOWN
from vlm_jax.config import VLMConfig
from vlm_jax.frozen_matrix import FrozenMatrix, Types
from vlm_jax.llama import Llama, Seen
from vlm_jax.packing import Packing, first_alike

_NEVER = -100.0  # added to the logits of our special tokens, which only borrow their rows
_FIXED_PARTS = ("prompt_keys", "prompt_values", "prompt_mask", "prompt_start")


class Prompt(NamedTuple):
    """An image's chat up to its caption, which all of its captions share."""

    seen: Seen
    mask: Bool[Array, "B P"]  # False on padding among the photo's tokens and the question's
    start: Int[Array, " B"]  # the question's last token, which stands for our start token


class Written(NamedTuple):
    seen: Seen
    lineage: Int[Array, "B C"]  # is equal for an image's hypotheses that have the same tokens


class VLM(CaptionModel):
    def __init__(self, config: VLMConfig, rngs: nnx.Rngs) -> None:
        self.config, base = config, config.base
        width, types = base.llama.hidden_size, Types(base.dtype, config.dtype)
        self.before = Frozen.blank((len(base.opening), width))
        self.marks = Frozen.blank((2, width))
        self.tokens = FrozenMatrix(1, config.vocabulary.size, width, types)
        self.decoder = Llama(base.llama, config.rank, types, rngs)
        self.head = None if base.is_tied else FrozenMatrix(*self.tokens.shape, types)

    def read_frozen(self) -> dict[str, np.ndarray]:
        config, weights = self.config, {}
        for name, values in config.base.weights(config.vocabulary):
            if values.shape != (blank := operator.attrgetter(name)(self)).shape:
                raise config.base.tensors.refusal(f"{name} is not of config.json's size")
            if isinstance(blank, FrozenMatrix):
                weights[f"{name}.tiles"] = blank.tiled(values)
            else:
                weights[name] = values.astype(np.float32)
        return weights

    @property
    def output(self) -> FrozenOutput:  # type: ignore[override]
        matrix = self.tokens if self.head is None else self.head
        _, size, width = matrix.shape
        is_special = jnp.isin(jnp.arange(size), jnp.array([PAD, START, UNKNOWN]))
        return FrozenOutput(matrix, jnp.where(is_special, _NEVER, 0), width)

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Prompt:
        if self.config.adapt_prompt or not self.config.rank:
            return self._prompt(batch, adapted=True)
        parts = batch.extras if _FIXED_PARTS[0] in batch.extras else self.fixed_parts(batch)
        *seen, mask, start = (jnp.asarray(parts[name]) for name in _FIXED_PARTS)
        return Prompt(Seen(*(x.astype(jnp.float32) for x in seen)), mask, start)

    def fixed_parts(self, batch: Batch) -> dict[str, Array]:
        """Adapters that begin with the caption leave all before it as it was published."""
        if self.config.adapt_prompt or not self.config.rank:
            return {}
        seen, mask, start = self._prompt(batch, adapted=False)
        keys, values = (x.astype(jnp.float16) for x in seen)  # 2 MB an image
        return dict(zip(_FIXED_PARTS, (keys, values, mask, start), strict=True))

    def _prompt(self, batch: Batch, adapted: bool) -> Prompt:
        photos, count = batch.features.astype(jnp.float32), len(batch.features)
        question = jnp.asarray(batch.extras.get(CUES, [self.config.question] * count))
        before, after = jnp.tile(self.before[...], (count, 1, 1)), self._embed(question[:, :-1])
        x = jnp.concatenate([before, photos / self.config.feature_scale, after], axis=1)
        masks = [jnp.ones(before.shape[:2], bool), batch.region_mask, question[:, :-1] != PAD]
        mask = jnp.concatenate(masks, axis=1)
        visible = jnp.tri(x.shape[1], dtype=bool) & mask[:, None]
        twins = np.arange(mask.size).reshape(count, 1, -1)
        twins[..., : len(self.before)] = np.arange(len(self.before))  # every chat opens alike
        packing = Packing.of(mask[:, None] & batch.image_mask[:, None, None], jnp.asarray(twins))
        _, seen, _ = self.decoder(x[:, None], mask.cumsum(1) - 1, [], visible, packing, adapted)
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
        weights = self._read_whole(memory, captions)[1][..., photo].sum(axis=2)
        return weights / weights.sum(axis=-1, keepdims=True)

    def start(self, memory: Prompt, hypotheses: int, max_words: int) -> Written:
        images, _, layers, groups, _, size = memory.seen.keys.shape
        empty = jnp.zeros((images, hypotheses, layers, groups, max_words, size))
        return Written(Seen(empty, empty), jnp.zeros((images, hypotheses), jnp.int32))

    def step(
        self, memory: Prompt, carry: Written, previous: Int[Array, "B C"], position: Int[Array, ""]
    ) -> tuple[Float[Array, "B C V"], Written]:
        visible = jnp.append(jnp.arange(carry.seen.keys.shape[4]) < position, True)[None]
        tokens = previous[..., None]
        lineage = first_alike(jnp.stack([carry.lineage, previous], axis=-1))[..., 1] // 2
        packing = Packing.of(tokens != PAD, lineage[..., None])
        states, own, _ = self._read(memory, tokens, packing, position, visible, carry.seen)
        seen = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, position, 4),
            carry.seen,
            own,
        )
        logits = self.output.matrix(states, needed=packing.needed) + self.output.bias
        return packing.unpack(logits)[:, :, 0], Written(seen, lineage)

    def _read_whole(self, prompt: Prompt, captions: Array) -> tuple[Array, Array]:
        tokens, visible = shift_right(captions), jnp.tri(captions.shape[2], dtype=bool)
        packing = Packing.of(captions != PAD, first_alike(tokens))
        states, _, attention = self._read(prompt, tokens, packing, 0, visible)
        return packing.unpack(states), attention

    def _read(
        self,
        prompt: Prompt,
        tokens: Int[Array, "B C T"],
        packing: Packing,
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
        return self.decoder(x, positions, [prompt.seen, *cache], visible, packing)

    def _embed(self, tokens: Int[Array, "*n"]) -> Float[Array, "*n D"]:
        beyond, marks = tokens - self.config.vocabulary.size, jnp.asarray(self.marks[...])
        rows = self.tokens.rows(tokens)
        return jnp.where(beyond[..., None] < 0, rows, marks[jnp.maximum(beyond, 0)])


def cross_entropy_objective(model: VLM, batch: Batch, key: Array) -> Sums:
    states = model.states(model.encode(batch), batch.captions)
    loss = cross_entropy(model.output, states, batch.captions)
    return Sums(loss, count_tokens(batch.captions), {})
