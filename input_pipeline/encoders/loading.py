"""Opens a pretrained model as an encoder: SigLIP and SmolVLM in JAX, and others in PyTorch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from PIL import Image

from input_pipeline.encoders.pretrained import Pretrained, require_extra
from input_pipeline.json_files import read_json

if TYPE_CHECKING:
    from input_pipeline.encoders.siglip_encoder import TextEmbedder

_SIGLIPS = ("siglip", "siglip2", "siglip_vision_model", "siglip2_vision_model")
_SMOLVLMS = ("idefics3", "smolvlm")


class Encoder(Protocol):
    """Reads a photo once, and pools each region's feature from the patches in its box."""

    side: int  # of the square that photos are squeezed to; none is cropped, so boxes keep place
    batch_size: int  # that suits the devices
    device: str  # for messages
    text: "TextEmbedder | None"

    @property
    def width(self) -> int: ...

    def squeeze(self, photo: Image.Image) -> Image.Image: ...

    def encode(self, pixels: np.ndarray, boxes: np.ndarray) -> Any:
        """From uint8 [photos, side, side, 3] and [photos, boxes, 4], from 0 to 1, to unit vectors.

        They are [photos, boxes, width], and may still be under way: `np.asarray` waits for them.
        A SmolVLM gives its own tokens, at their own length.
        """


def is_siglip(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in _SIGLIPS


def is_smolvlm(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in _SMOLVLMS


def tokens_a_side(encoder: Pretrained) -> int:
    """For an encoder whose regions are a square of its own tokens; otherwise 0."""
    if not is_smolvlm(folder := encoder.folder("encoder")):
        return 0
    from input_pipeline.encoders.smolvlm import SmolVlmFiles

    return SmolVlmFiles(folder).tokens_a_side


def load_encoder(folder: Path, exact: bool = False) -> Encoder:
    if is_smolvlm(folder):
        from input_pipeline.encoders.smolvlm import SmolVlmEncoder

        return SmolVlmEncoder(folder, exact)
    if is_siglip(folder):
        from input_pipeline.encoders.siglip_encoder import SiglipEncoder

        return SiglipEncoder(folder)
    require_extra(f"The encoder in {folder} is not a SigLIP, so it")
    from input_pipeline.encoders.torch_encoder import TorchEncoder

    return TorchEncoder(folder)
