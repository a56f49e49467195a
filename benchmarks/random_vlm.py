"""SmolVLMs of the published sizes with random weights, which need no download and no tokenizer."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from ml_collections import ConfigDict

import vlm_jax
from benchmarks.synthetic import coco_batch
from caption_core import Family
from input_pipeline import Batch, Schema, Vocabulary
from input_pipeline.text.vocabulary import SPECIAL_WORDS
from vlm_jax.config import VLMConfig, product_dtype
from vlm_jax.llama import LlamaConfig
from vlm_jax.model import VLM

_TOKENS, _QUESTION = 49_139, 14


@dataclasses.dataclass(frozen=True)
class RandomBase:
    """Stands in for `vlm_jax.base.Base`."""

    llama: LlamaConfig
    photo_tokens: int
    opening, is_tied, dtype = (0,) * 5, False, jnp.dtype("bfloat16")

    @property
    def family(self) -> Family:
        words = (*SPECIAL_WORDS, *map(str, range(_TOKENS - len(SPECIAL_WORDS))))
        vocabulary: Any = Vocabulary(words, _TOKENS)
        base: Any = self

        def build(config: ConfigDict, schema: Schema, rngs: nnx.Rngs) -> VLM:
            rank, dtype = config.model.rank, product_dtype(config)
            return VLM(VLMConfig(base, vocabulary, 1.0, rank=rank, dtype=dtype), rngs)

        return dataclasses.replace(
            vlm_jax.FAMILY, build_model=build, vocabulary=lambda _: vocabulary
        )

    def batch(self, images: int, max_words: int) -> Batch:
        batch = coco_batch(images, self.photo_tokens, 0, max_words)
        return batch._replace(features=batch.features[..., : self.llama.hidden_size])

    def question(self, *_: Any) -> list[int]:
        return list(range(len(SPECIAL_WORDS), len(SPECIAL_WORDS) + _QUESTION))

    def weights(self, _: Any) -> Iterator[tuple[str, np.ndarray]]:
        layers, width = self.llama.num_hidden_layers, self.llama.hidden_size
        shapes = {"before": (len(self.opening), width), "marks": (2, width)}
        matrices = {"tokens": (1, _TOKENS, width), "head": (1, _TOKENS, width)}
        matrices |= {f"decoder.matrices.{k}": (layers, *v) for k, v in self.llama.matrices.items()}
        random = np.random.default_rng(0)
        for name, shape in (shapes | matrices).items():
            values = random.standard_normal(shape, np.float32) / math.sqrt(shape[-1])
            yield name, values.astype(self.dtype)
        yield "decoder.final_norm.weight", np.ones(width)
        for norm in ("attention_norm", "mlp_norm"):
            yield f"decoder.layers.{norm}.weight", np.ones((layers, width))


SIZES = {
    "256M": RandomBase(LlamaConfig(576, 1536, 30, 9, 3), photo_tokens=64),
    "500M": RandomBase(LlamaConfig(960, 2560, 32, 15, 5), photo_tokens=64),
    "2.2B": RandomBase(LlamaConfig(2048, 8192, 24, 32), photo_tokens=81),
}
