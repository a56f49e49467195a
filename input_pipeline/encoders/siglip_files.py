"""Reads a SigLIP from a folder as transformers writes it: its settings, and one tower's weights."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors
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
from input_pipeline.errors import UserError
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
_WEIGHTS = "model.safetensors"
_PACKED = ("query", "key", "value")  # in this order, in the pooling head's one tensor


class SiglipFiles:
    """
    Attributes:
      text: None where the folder holds only the vision tower.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file_of = self._index()
        config = read_json(folder / "config.json")
        is_whole = not config["model_type"].endswith("_vision_model")
        vision = (config.get("vision_config") or {}) if is_whole else config
        self._has_any_size = config["model_type"].startswith("siglip2")  # "NaFlex"
        try:
            self.vision = self._vision_config(vision)
        except (AttributeError, TypeError, ValueError) as error:
            raise self.refusal(f"its settings are not those of a SigLIP: {error}") from error
        self.text = None
        if self.vision.vision_use_head and "logit_scale" in self._file_of:
            self.text = self._config(TextConfig, config.get("text_config") or {})

    def vision_tower(self, dtype: DTypeLike, place: Callable[[np.ndarray], Any]) -> VisionTower:
        """`place` puts each weight on the devices as it is read."""
        has_prefix = any(name.startswith("vision_model.") for name in self._file_of)
        tower = nnx.eval_shape(lambda: VisionTower(self.vision, dtype))
        return self._filled(tower, "vision_model." * has_prefix, place)

    def text_tower(self, dtype: DTypeLike, place: Callable[[np.ndarray], Any]) -> TextTower:
        config = self.text
        assert config is not None
        tower = nnx.eval_shape(lambda: TextTower(config, dtype))
        return self._filled(tower, "text_model.", place)

    def token_embeddings(self, ids: np.ndarray) -> np.ndarray:
        """[*ids.shape, width]. Only these rows of the table are read."""
        name = "text_model.embeddings.token_embedding.weight"
        distinct, places = np.unique(ids, return_inverse=True)
        with self._opened(self._path_of(name)) as file:
            table = file.get_slice(name)
            rows = np.concatenate([table[row : row + 1] for row in distinct.tolist()])
        return rows.astype(np.float32)[places]

    def tensor(self, name: str) -> np.ndarray:
        # Opened each time, since the pages read from an open file count as the process's memory.
        with self._opened(self._path_of(name)) as file:
            return file.get_tensor(name)

    def refusal(self, cause: object) -> UserError:
        return UserError(
            f"{self.folder} cannot be loaded as the encoder ({cause}). Check --encoder."
        )

    def _index(self) -> dict[str, Path]:
        whole, index = self.folder / _WEIGHTS, self.folder / f"{_WEIGHTS}.index.json"
        if index.exists() and not whole.exists():
            return {key: self.folder / file for key, file in read_json(index)["weight_map"].items()}
        with self._opened(whole) as file:
            return dict.fromkeys(file.keys(), whole)

    def _filled(self, tower: Any, prefix: str, place: Callable) -> Any:
        structure, shapes = nnx.split(tower)
        is_vision = isinstance(tower, VisionTower)
        final_norm = "post_layernorm" if is_vision else "final_layer_norm"
        if f"{prefix}encoder.layers.{len(tower.layers)}.mlp.fc1.weight" in self._file_of:
            raise self.refusal("it has more layers than config.json gives")

        def weight(keys: Any, wanted: jax.ShapeDtypeStruct) -> Any:
            path = jax.tree_util.keystr(keys, simple=True, separator=".").removesuffix(".value")
            name = path.replace("final_norm", final_norm)
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            values = self._in_our_layout(path, self.tensor(prefix + name), is_vision)
            if values.shape != wanted.shape:
                raise self.refusal(f"{prefix}{name} is not of the size that config.json gives")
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

    def _vision_config(self, settings: dict[str, Any]) -> VisionConfig:
        processor = self._processor_settings()
        if self._has_any_size:  # it is given squares, as the others are
            patches = math.isqrt(processor.get("max_num_patches", 256))
            found: dict[str, Any] = {"image_size": patches * processor.get("patch_size", 16)}
        else:
            found = {"image_size": processor.get("size", {}).get("height", 224)}
        scale = processor.get("rescale_factor", 1 / 255)
        found["rescale_factor"] = scale if processor.get("do_rescale", True) else 1
        for key, neutral in (("image_mean", 0), ("image_std", 1)):
            value = processor.get(key, 0.5) if processor.get("do_normalize", True) else neutral
            found[key] = tuple(np.broadcast_to(value, 3).tolist())
        if "classifier.weight" in self._file_of:  # it was tuned on the patches' mean
            found["vision_use_head"] = False
        return self._config(VisionConfig, settings | found)

    def _processor_settings(self) -> dict[str, Any]:
        """A whole processor saves them inside its own file."""
        whole = self.folder / "processor_config.json"
        nested = whole.exists() and read_json(whole).get("image_processor")
        settings = nested or read_json(self.folder / "preprocessor_config.json")
        return {key: value for key, value in settings.items() if value is not None}

    def _config(self, kind: type[Config], settings: dict[str, Any]) -> Config:
        names = {field.name for field in dataclasses.fields(kind)}
        config = kind(**{name: settings[name] for name in names & settings.keys()})
        if config.hidden_act not in ACTIVATIONS:
            raise self.refusal(f"its activation is {config.hidden_act}, which SigLIP does not use")
        return config

    def _path_of(self, name: str) -> Path:
        if name not in self._file_of:
            raise self.refusal(f"it has no weights for {name}")
        return self._file_of[name]

    @contextlib.contextmanager
    def _opened(self, path: Path) -> Iterator[Any]:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                yield file
        except (safetensors.SafetensorError, OSError) as error:
            raise self.refusal(f"{path.name}: {error}") from error


def _resized(positions: np.ndarray, side: int) -> np.ndarray:
    """A square of position embeddings, for another number of patches."""
    stored, width = math.isqrt(len(positions)), positions.shape[1]
    grid = positions.astype(np.float32).reshape(stored, stored, width)
    return np.asarray(jax.image.resize(grid, (side, side, width), "bilinear")).reshape(-1, width)
