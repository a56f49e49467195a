"""Reads a SigLIP from a folder as transformers writes it: its settings, and one tower's weights."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from input_pipeline.encoders.siglip import (
    ACTIVATIONS,
    TextConfig,
    TextTower,
    TowerConfig,
    VisionConfig,
    VisionTower,
)
from input_pipeline.encoders.tensors import Tensors, config_from
from input_pipeline.json_files import read_json

Config = TypeVar("Config", bound=TowerConfig)

# From the path of one of our parameters to transformers' name for it, applied in order.
_RENAMES = (
    (r"^positions", "embeddings.position_embedding.weight"),
    (r"^patch_embedding", "embeddings.patch_embedding"),
    (r"^(layers\.\d+)\.attention_norm", r"\1.layer_norm1"),
    (r"^(layers\.\d+)\.mlp_norm", r"\1.layer_norm2"),
    (r"^(layers\.\d+)\.attention\.(q|k|v|out)[a-z]*", r"\1.self_attn.\2_proj"),
    (r"^layers", "encoder.layers"),
    (r"^head\.attention\.(query|key|value)\.", "head.attention.in_proj_"),
    (r"^head\.attention\.out", "head.attention.out_proj"),
    (r"^head\.mlp_norm", "head.layernorm"),
    (r"mlp\.up", "mlp.fc1"),
    (r"mlp\.down", "mlp.fc2"),
)
_PACKED = ("query", "key", "value")  # in this order, in the pooling head's one tensor


class SiglipFiles:
    """
    Attributes:
      text: None where the folder holds only the vision tower.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.tensors = folder, Tensors(folder)
        config = read_json(folder / "config.json")
        is_whole = not config["model_type"].endswith("_vision_model")
        vision = (config.get("vision_config") or {}) if is_whole else config
        self._has_any_size = config["model_type"].startswith("siglip2")  # "NaFlex"
        try:
            self.processor = self._processor_settings()
            settings = self._vision_settings(vision) | self._pixel_settings()
            self.vision = self._config(VisionConfig, settings)
        except (AttributeError, TypeError, ValueError) as error:
            raise self.tensors.refusal(
                f"its settings are not those of a SigLIP: {error}"
            ) from error
        self.text = None
        if self.vision.vision_use_head and "logit_scale" in self.tensors.names:
            self.text = self._config(TextConfig, config.get("text_config") or {})

    def vision_tower(self, dtype: DTypeLike, place: Callable[[np.ndarray], Any]) -> VisionTower:
        """`place` puts each weight on the devices as it is read."""
        prefixes = (re.match(r"(model\.)?vision_model\.", name) for name in self.tensors.names)
        tower = nnx.eval_shape(lambda: VisionTower(self.vision, dtype))
        return self._filled(tower, next((found[0] for found in prefixes if found), ""), place)

    def text_tower(self, dtype: DTypeLike, place: Callable[[np.ndarray], Any]) -> TextTower:
        config = self.text
        assert config is not None
        tower = nnx.eval_shape(lambda: TextTower(config, dtype))
        return self._filled(tower, "text_model.", place)

    def token_embeddings(self, ids: np.ndarray) -> np.ndarray:
        """[*ids.shape, width]"""
        name = "text_model.embeddings.token_embedding.weight"
        return self.tensors.rows(name, ids).astype(np.float32)

    def _filled(self, tower: Any, prefix: str, place: Callable) -> Any:
        structure, shapes = nnx.split(tower)
        is_vision = isinstance(tower, VisionTower)
        final_norm = "post_layernorm" if is_vision else "final_layer_norm"
        if f"{prefix}encoder.layers.{len(tower.layers)}.mlp.fc1.weight" in self.tensors.names:
            raise self.tensors.refusal("it has more layers than config.json gives")

        def weight(keys: Any, wanted: jax.ShapeDtypeStruct) -> Any:
            path = jax.tree_util.keystr(keys, simple=True, separator=".").removesuffix(".value")
            name = path.replace("final_norm", final_norm)
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            values = self._in_our_layout(path, self.tensors.read(prefix + name), is_vision)
            if values.shape != wanted.shape:
                raise self.tensors.refusal(
                    f"{prefix}{name} is not of the size that config.json gives"
                )
            return place(np.ascontiguousarray(values, wanted.dtype))

        return nnx.merge(structure, jax.tree.map_with_path(weight, shapes))

    def _in_our_layout(self, path: str, values: np.ndarray, is_vision: bool) -> np.ndarray:
        if packed := re.match(rf"head\.attention\.({'|'.join(_PACKED)})", path):
            values = np.split(values, 3)[_PACKED.index(packed[1])]
        if path == "positions" and self._has_any_size and is_vision:
            values = _resized(values, self.vision.patches_a_side)
        if values.ndim == 4:  # a convolution's [out, channel, y, x]
            values = values.transpose(0, 2, 3, 1).reshape(len(values), -1)
        return values

    def _vision_settings(self, settings: dict[str, Any]) -> dict[str, Any]:
        if self._has_any_size:  # it is given squares, as the others are
            patches = math.isqrt(self.processor.get("max_num_patches", 256))
            found = {"image_size": patches * self.processor.get("patch_size", 16)}
        else:
            found = {"image_size": self.processor.get("size", {}).get("height", 224)}
        if "classifier.weight" in self.tensors.names:  # it was tuned on the patches' mean
            found["vision_use_head"] = False
        return settings | found

    def _pixel_settings(self) -> dict[str, Any]:
        processor = self.processor
        scale = processor.get("rescale_factor", 1 / 255)
        found = {"rescale_factor": scale if processor.get("do_rescale", True) else 1}
        for key, neutral in (("image_mean", 0), ("image_std", 1)):
            value = processor.get(key, 0.5) if processor.get("do_normalize", True) else neutral
            found[key] = tuple(np.broadcast_to(value, 3).tolist())
        return found

    def _processor_settings(self) -> dict[str, Any]:
        """A whole processor saves them inside its own file."""
        whole = self.folder / "processor_config.json"
        nested = whole.exists() and read_json(whole).get("image_processor")
        settings = nested or read_json(self.folder / "preprocessor_config.json")
        return {key: value for key, value in settings.items() if value is not None}

    def _config(self, kind: type[Config], settings: dict[str, Any]) -> Config:
        config = config_from(kind, settings)
        if config.hidden_act not in ACTIVATIONS:
            raise self.tensors.refusal(
                f"its activation is {config.hidden_act}, which SigLIP does not use"
            )
        return config


def _resized(positions: np.ndarray, side: int) -> np.ndarray:
    """A square of position embeddings, for another number of patches."""
    stored, width = math.isqrt(len(positions)), positions.shape[1]
    grid = positions.astype(np.float32).reshape(stored, stored, width)
    return np.asarray(jax.image.resize(grid, (side, side, width), "bilinear")).reshape(-1, width)
