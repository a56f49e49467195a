"""SigLIP's embeddings of names, which a photo's features can be compared with."""

import contextlib
import hashlib
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import torch
import transformers
from tqdm import tqdm

from input_pipeline.encoders.torch_loading import loading
from input_pipeline.errors import log
from input_pipeline.json_files import write_whole
from input_pipeline.readers.numpy_files import load_arrays

_PROMPTS_AT_ONCE = 16


class TextTower:
    """`digest` is that of the model's files, which are in `folder`."""

    def __init__(self, siglip: Any, folder: Path, digest: str, device: Any) -> None:
        self._siglip, self._folder, self._digest, self._device = siglip, folder, digest, device
        self.logit_scale: float = siglip.logit_scale.double().exp().item()

    def embed(self, prompts: Sequence[str], what: str) -> np.ndarray:
        """[prompts, width]. Three cost as much as a photo, so they stay in Hugging Face's cache."""
        key = hashlib.sha256(json.dumps([self._digest, *prompts]).encode()).hexdigest()
        cache = huggingface_hub.cached_assets_path("tcic-jax") / f"prompts-{key}.npy"
        with contextlib.suppress(ValueError):
            return load_arrays(cache)[""]
        log.info(f"Embedding the names of {what}, which is done once on each machine.")
        with loading(self._folder, "encoder"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self._folder, trust_remote_code=False
            )
        length = self._siglip.config.text_config.max_position_embeddings  # as SigLIP was trained
        ids = tokenizer(list(prompts), padding="max_length", max_length=length)["input_ids"]
        batches = torch.tensor(ids, device=self._device).split(_PROMPTS_AT_ONCE)
        model = self._siglip.text_model.to(self._device)
        with torch.inference_mode():
            progress = tqdm(batches, what, leave=False, disable=None)
            pooled = torch.cat([model(input_ids=batch).pooler_output for batch in progress])
        embeddings = torch.nn.functional.normalize(pooled, dim=-1).cpu().numpy()
        content = io.BytesIO()
        np.save(content, embeddings)
        with contextlib.suppress(OSError):  # the cache may be read-only
            write_whole(cache, content.getvalue())
        return embeddings
