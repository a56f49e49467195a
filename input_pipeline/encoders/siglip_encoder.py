"""SigLIP as an encoder of photos and of texts, in JAX."""

import contextlib
import functools
import hashlib
import io
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from huggingface_hub import constants
from PIL import Image
from tqdm import tqdm

from input_pipeline.encoders import siglip
from input_pipeline.encoders.placement import Placement
from input_pipeline.encoders.pretrained import digest
from input_pipeline.encoders.regions import patch_shares, squeeze
from input_pipeline.encoders.siglip_files import SiglipFiles
from input_pipeline.encoders.siglip_tokenizer import SiglipTokenizer
from input_pipeline.errors import log
from input_pipeline.json_files import write_whole
from input_pipeline.readers.numpy_files import load_arrays

# SigLIP moves a word's meaning into some of its padding. For the default encoder, by its digest:
# the word's place, the last, and those that differ most among words and that the last attends to.
_TELLING_PLACES = {"29fc66c1934a": (3, 6, 14, 24, 26, 29, 34, 36, 42, 45, 48, 50, 54, 55, 57, 63)}
_SAMPLE_WORDS = "dog woman red running beach wooden two shirt car through smiling table city small"


class SiglipEncoder:
    def __init__(self, folder: Path, placement: Placement | None = None) -> None:
        self._files, self._placement = SiglipFiles(folder), placement or Placement()
        self.side, self.device = self._files.vision.image_size, str(self._placement)
        self.width, self.batch_size = self._files.vision.hidden_size, self._placement.photos_at_once
        self.text = TextEmbedder(self._files, self._placement) if self._files.text else None

    def squeeze(self, photo: Image.Image) -> Image.Image:
        return squeeze(photo, (self.side, self.side))

    def encode(self, pixels: np.ndarray, boxes: np.ndarray) -> Any:
        shares = patch_shares(boxes, self._files.vision.patches_a_side)
        return self._placement.run(self._tower, pixels, shares)

    @functools.cached_property
    def _tower(self) -> siglip.VisionTower:
        return self._files.vision_tower(self._placement.dtype, self._placement.replicate)


class TextEmbedder:
    """Embeds texts where a photo's features can be compared with them."""

    def __init__(self, files: SiglipFiles, placement: Placement) -> None:
        self._files, self._placement = files, placement
        self.logit_scale = math.exp(files.tensors.read("logit_scale").item())

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width], of unit length. A text that does not fit is cut."""
        return np.stack(list(self._embed(self._tower, self._tokenizer(texts))))

    def fits(self, text: str) -> bool:
        """Whether the tower reads all of it."""
        return self._tokenizer.fits(text)

    def embed_names(self, prompts: Sequence[str], what: str) -> np.ndarray:
        """`embed`, cached, and with a tower of its own, whose memory is then freed."""
        return self._cached(
            prompts, what, lambda new: self._embed(self._load_tower(), self._tokenizer(new))
        )

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        """Nearly `embed_names` of "a photo of WORD.": a start for weights, for less work."""
        return self._cached(words, "words", self._embed_words)

    def _embed_words(self, words: Sequence[str]) -> Iterator[np.ndarray]:
        ids, samples = (
            self._tokenizer([f"a photo of {word}." for word in some])
            for some in (words, _SAMPLE_WORDS.split())
        )
        tower = self._load_tower()
        if not (places := _TELLING_PLACES.get(digest(self._files.folder)[:12])):
            return self._embed(tower, ids)
        tokens = self._placement.replicate(self._files.token_embeddings(samples))
        is_long = np.delete(ids != samples[0], places, axis=1).any(axis=1)
        short = self._embed(siglip.AbridgedTextTower(tower, tokens, places), ids[~is_long])
        long = self._embed(tower, ids[is_long])
        return (next(long if needs_all else short) for needs_all in is_long)

    def _cached(
        self, texts: Sequence[str], what: str, embed: Callable[[list[str]], Iterator[np.ndarray]]
    ) -> np.ndarray:
        """Kept in Hugging Face's cache, since three texts cost as much as a photo."""
        folder = Path(constants.HF_ASSETS_CACHE, "tcic-jax", "default", "default")
        precision = np.dtype(self._placement.dtype).name
        cache = folder.expanduser() / f"texts-{digest(self._files.folder)}-{precision}.npz"
        known: dict[bytes, np.ndarray] = {}
        with contextlib.suppress(ValueError, OSError, KeyError):
            stored = load_arrays(cache)
            known = dict(zip(map(bytes, stored["digests"]), stored["embeddings"], strict=True))
        keys = [hashlib.sha256(text.encode(errors="replace")).digest() for text in texts]
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
            log.info(f"Embedding {len(new):,} {what}, which is done once on each machine.")
            embeddings = tqdm(embed(list(new.values())), what, len(new), leave=False, disable=None)
            known |= zip(new, embeddings, strict=True)
            content, digests = io.BytesIO(), np.array([list(key) for key in known], np.uint8)
            np.savez(content, digests=digests, embeddings=np.stack(list(known.values())))
            with contextlib.suppress(OSError):  # the cache may be read-only
                cache.parent.mkdir(parents=True, exist_ok=True)
                write_whole(cache, content.getvalue())
        return np.stack([known[key] for key in keys])

    def _embed(self, tower: nnx.Module, ids: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(ids), size := self._placement.texts_at_once):
            tokens = self._files.token_embeddings(ids[start : start + size])
            yield from np.asarray(self._placement.run(tower, tokens))

    def _load_tower(self) -> siglip.TextTower:
        return self._files.text_tower(self._placement.dtype, self._placement.replicate)

    _tower = functools.cached_property(_load_tower)

    @functools.cached_property
    def _tokenizer(self) -> SiglipTokenizer:
        assert self._files.text is not None
        return SiglipTokenizer(self._files.folder, self._files.text.max_position_embeddings)
