"""The published model that a run builds on: its sizes, its tokens, and the map to its weights."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from input_pipeline import Schema, UserError
from input_pipeline.encoders.pretrained import Pretrained
from input_pipeline.encoders.smolvlm import SmolVlmFiles
from input_pipeline.encoders.tensors import config_from
from input_pipeline.json_files import read_json
from input_pipeline.photos.extractor import is_extracted, is_tokens
from input_pipeline.text.subwords import Subwords
from input_pipeline.text.tokenizer import Tokenizer
from vlm_jax.llama import LlamaConfig

# SmolVLM's chat, around the tokens of one photo that is not split into tiles.
_PHOTO_END, _END = "<fake_token_around_image>", "<end_of_utterance>"
_BEFORE = f"<|im_start|>User:{_PHOTO_END}<global-img>"

# Each of a layer's weights, and transformers' names for those that it joins.
_OF_LAYER = {
    "layers.attention_norm.weight": ["input_layernorm"],
    "matrices.query_key_value": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "matrices.out": ["self_attn.o_proj"],
    "layers.mlp_norm.weight": ["post_attention_layernorm"],
    "matrices.gate_up": ["mlp.gate_proj", "mlp.up_proj"],
    "matrices.down": ["mlp.down_proj"],
}
_TEXT, _HEAD = "model.text_model", "lm_head.weight"
_PLAIN_LLAMA = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_type": "default",
}


class Base:
    """
    Attributes:
      is_tied: Whether the embeddings also serve as the output layer.
      dtype: In which the matrices were published.
    """

    def __init__(self, folder: Path) -> None:
        import tokenizers  # which a model of random weights does without

        files = SmolVlmFiles(folder)
        self.tensors, settings = files.tensors, files.text_settings
        settings = settings | (
            settings.get("rope_parameters") or settings.get("rope_scaling") or {}
        )
        for key, plain in _PLAIN_LLAMA.items():
            if settings.get(key, plain) != plain:
                raise self.tensors.refusal(f"its {key} is {settings[key]}, and not {plain}")
        self.llama = config_from(LlamaConfig, settings)
        if (
            f"{_TEXT}.layers.{self.llama.num_hidden_layers}.mlp.up_proj.weight"
            in self.tensors.names
        ):
            raise self.tensors.refusal("it has more layers than config.json gives")
        is_tied = read_json(folder / "config.json").get("tie_word_embeddings")
        self.is_tied = bool(is_tied and _HEAD not in self.tensors.names)
        self.dtype = self.tensors.rows(f"{_TEXT}.embed_tokens.weight", np.zeros(1, int)).dtype
        try:
            self._splitter = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # `tokenizers` raises nothing narrower
            raise self.tensors.refusal(f"tokenizer.json: {error}") from error
        self._splitter.no_padding()
        self._splitter.no_truncation()
        if any(self._splitter.token_to_id(token) is None for token in (_END, _PHOTO_END)):
            raise self.tensors.refusal("its tokenizer lacks the tokens of SmolVLM's chat")
        self.vocabulary = functools.cache(self._vocabulary)

    def _vocabulary(self, words: Tokenizer) -> Subwords:
        return Subwords.of(self._splitter, self._ids(_END)[0], words)

    @functools.cached_property
    def opening(self) -> list[int]:
        """The published model's ids for the chat before the photo."""
        return self._ids(_BEFORE)

    def question(self, vocabulary: Subwords, prompt: str, lead_in: str) -> list[int]:
        """The chat between the photo and the caption, in our ids. Its two marks follow those."""
        photo_end, end = vocabulary.size, vocabulary.size + 1
        texts = prompt, f"\nAssistant: {lead_in}".rstrip()
        asked, answer = (vocabulary.encode(vocabulary.pieces(text)) for text in texts)
        return [photo_end, *asked, end, *answer]

    def weights(self, vocabulary: Subwords) -> Iterator[tuple[str, np.ndarray]]:
        """The frozen weights of a `VLM`, by its names for them."""
        read, rows = self.tensors.read, np.array(vocabulary.rows)
        table = read(f"{_TEXT}.embed_tokens.weight")
        yield from [("before", table[self.opening]), ("marks", table[self._ids(_PHOTO_END + _END)])]
        yield "tokens", table[None, rows]
        if not self.is_tied:
            yield "head", read(_HEAD)[None, rows]
        yield "decoder.final_norm.weight", read(f"{_TEXT}.norm.weight")
        layers = range(self.llama.num_hidden_layers)
        for ours, theirs in _OF_LAYER.items():
            parts = [read(f"{_TEXT}.layers.{n}.{name}.weight") for n in layers for name in theirs]
            joined = np.concatenate(parts)
            yield f"decoder.{ours}", joined.reshape(len(layers), -1, *joined.shape[1:])

    def _ids(self, text: str) -> list[int]:
        return self._splitter.encode(text, add_special_tokens=False).ids


_OPENED: dict[str, Base] = {}  # by digest, so that a copy serves wherever the model is named


def base_of(schema: Schema) -> Base:
    """The model that made the features, which alone can read them."""
    if not is_tokens(source := schema.sources["features"]):
        made_by = source["encoder"]["model"] if is_extracted(source) else "elsewhere"
        raise UserError(
            f"These features are from {made_by}, and vlm_jax reads only those of a SmolVLM. Use "
            "vlm_jax's fit, or give extract --encoder HuggingFaceTB/SmolVLM-256M-Instruct."
        )
    model = Pretrained(**source["encoder"])
    if not ((base := _OPENED.get(model.sha256)) and base.tensors.folder.exists()):
        base = _OPENED[model.sha256] = Base(model.folder("encoder"))
    return base
