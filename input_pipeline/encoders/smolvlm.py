"""SmolVLM's eyes (Marafioti et al., 2025): a SigLIP tower, and the connector that follows it.

A photo's features are the connector's tokens, which the language model reads as they are.
"""

import copy
import functools
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8
from PIL import Image

from input_pipeline.encoders.merging import is_mostly_blank, merging_block
from input_pipeline.encoders.placement import Placement
from input_pipeline.encoders.siglip import VisionTower
from input_pipeline.encoders.siglip_files import SiglipFiles
from input_pipeline.json_files import read_json

_CONNECTOR = "model.connector.modality_projection.proj.weight"
# transformers' defaults, where they are not SigLIP's.
_VISION = {"hidden_size": 1152, "num_attention_heads": 16, "image_size": 224, "patch_size": 32}


class ConnectedTower(nnx.Module):
    def __init__(self, tower: VisionTower, projection: Array, merged: int) -> None:
        self.tower, self.projection, self.merged = tower, nnx.Param(projection), merged
        self.merges_like_patches = False

    def __call__(self, pixels: UInt8[Array, "b side side 3"]) -> Float[Array, "b tokens width"]:
        """Each square of `merged` patches a side becomes one token, in reading order."""
        side, weight = self.tower.config.patches_a_side // self.merged, self.projection[...]
        block = merging_block if self.merges_like_patches else None
        x = self.tower.patches(pixels, block).astype(weight.dtype)
        x = x.reshape(len(x), side, self.merged, side, -1).swapaxes(2, 3)
        x = x.reshape(len(x), side * side, -1)
        return jnp.einsum("bti,oi->bto", x, weight, preferred_element_type=jnp.float32)


class SmolVlmFiles(SiglipFiles):
    """
    Attributes:
      text_settings: The language model's, as config.json has them.
      tokens_a_side: Of the square of tokens that a photo becomes.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        config = read_json(folder / "config.json")
        self.text_settings: dict[str, Any] = config.get("text_config") or {}
        self._merged: int = config.get("scale_factor", 2)
        self.tokens_a_side = self.vision.patches_a_side // self._merged

    def connected_tower(self, dtype: DTypeLike, place: Any) -> ConnectedTower:
        projection = place(self.tensors.read(_CONNECTOR).astype(dtype))
        return ConnectedTower(self.vision_tower(dtype, place), projection, self._merged)

    def _vision_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        return _VISION | settings | {"vision_use_head": False}


class SmolVlmEncoder:
    """One that is `exact` reads a photo as transformers does without tiles, and takes longer."""

    text: Any = None

    def __init__(self, folder: Path, exact: bool = False) -> None:
        self._files, self._placement, self._exact = SmolVlmFiles(folder), Placement(), exact
        self.side, self.device = self._files.vision.image_size, str(self._placement)
        self.width = self._files.text_settings.get("hidden_size", 4096)
        self.batch_size = self._placement.photos_at_once
        self._longest = self._files.processor.get("size", {}).get("longest_edge", 4 * self.side)

    def squeeze(self, photo: Image.Image) -> Image.Image:
        if not self._exact:
            return photo.resize((self.side, self.side), Image.Resampling.LANCZOS, reducing_gap=3)
        aspect = photo.width / photo.height
        shorter = int(self._longest / aspect if aspect >= 1 else self._longest * aspect)
        size = self._longest, max(1, shorter + shorter % 2)
        photo = photo.resize(size if aspect >= 1 else size[::-1], Image.Resampling.LANCZOS)
        return photo.resize((self.side, self.side), Image.Resampling.LANCZOS)

    def encode(self, pixels: np.ndarray, boxes: np.ndarray) -> Any:
        """Its regions are its own tokens, whatever the `boxes`."""
        merges = is_mostly_blank(pixels, self._files.vision.patch_size) & (not self._exact)
        if (merges == merges[0]).all():
            return self._run(pixels, bool(merges[0]))
        parts = [self._run(pixels[merges == kind], kind) for kind in (False, True)]
        return np.concatenate(parts)[np.argsort(np.argsort(merges, kind="stable"))]

    def _run(self, pixels: np.ndarray, merges: bool) -> Array:
        tower = copy.copy(self._tower)
        tower.merges_like_patches = merges
        return self._placement.run(tower, pixels)

    @functools.cached_property
    def _tower(self) -> ConnectedTower:
        return self._files.connected_tower(self._placement.dtype, self._placement.replicate)
