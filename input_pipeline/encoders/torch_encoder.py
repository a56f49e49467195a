"""A pretrained vision model, which reads a photo once. Regions are pooled from its patches."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from PIL import Image

from input_pipeline.encoders.regions import grid_boxes, patch_shares
from input_pipeline.encoders.torch_loading import load_model, loading

_SIGLIPS = ("siglip", "siglip2", "siglip_vision_model", "siglip2_vision_model")
_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_LOCAL_CHANGE = 1.1  # a quadrant's patches follow its pixels this much more than the others do


class Encoder:
    """
    Attributes:
      side: Of the square that photos are squeezed to. None is cropped, so boxes keep their place.
      siglip: The whole model, if it is a SigLIP with its text tower.
    """

    def __init__(self, folder: Path, device: Any) -> None:
        model, self._processor = load_model(transformers.AutoModel, folder, "encoder")
        self._device = device
        self._model = getattr(model, "vision_model", model).to(device)
        self._head = self.siglip = None
        with loading(folder, "encoder"):
            self.side = _input_side(self._processor)
            if model.config.model_type in _SIGLIPS and self._model.use_head:
                self._head, self._model.use_head = self._model.head, False  # `pool` applies it
                self.siglip = model if hasattr(model, "text_model") else None
            else:
                self._check_patches_keep_their_place()

    @torch.inference_mode()
    def patches(self, photos: Sequence[Image.Image]) -> torch.Tensor:
        """[photos, patches, width], in reading order, for squares of `side` pixels."""
        with _OneDnnProducts():
            states = self._model(**self._inputs(photos)).last_hidden_state
        if states.ndim == 4:  # a feature map, with its channels first or last
            is_first = states.shape[2] == states.shape[3]
            return (states.movedim(1, -1) if is_first else states).flatten(1, 2)
        return states[:, -(math.isqrt(states.shape[1]) ** 2) :]  # less class and register tokens

    @torch.inference_mode()
    def pool(self, patches: torch.Tensor, boxes: np.ndarray) -> np.ndarray:
        """[boxes, width], of unit length: SigLIP's attention over a box, or else the box's mean."""
        shares = patch_shares(boxes, math.isqrt(len(patches)))
        if (head := self._head) is None:
            pooled = patches.new_tensor(shares / shares.sum(axis=1, keepdims=True)) @ patches
        else:
            probes, bias = head.probe[0].expand(len(boxes), -1), patches.new_tensor(np.log(shares))
            pooled = head.attention(probes, patches, patches, attn_mask=bias, need_weights=False)[0]
            pooled = pooled + head.mlp(head.layernorm(pooled))
        return torch.nn.functional.normalize(pooled, dim=-1).cpu().numpy()

    def _inputs(self, photos: Sequence[Image.Image]) -> dict[str, torch.Tensor]:
        if timm := getattr(self._processor, "data_config", None):  # whose processor always crops
            transforms = torchvision.transforms.functional
            pixels = torch.stack([transforms.to_tensor(photo) for photo in photos])
            inputs = {"pixel_values": transforms.normalize(pixels, timm["mean"], timm["std"])}
        else:
            whole = {"do_resize": False, "do_center_crop": False}
            inputs = self._processor(images=list(photos), return_tensors="pt", **whole)
        return {name: values.to(self._device) for name, values in inputs.items()}

    def _check_patches_keep_their_place(self) -> None:
        """Some models shuffle their patches, or put out other tokens in just the same shape."""
        plain = Image.new("RGB", (self.side, self.side), "grey")
        marked, half = plain.copy(), self.side // 2
        noise = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
        marked.paste(Image.fromarray(noise).resize((half, half)), (half, 0))
        before, after = self.patches([plain, marked])
        shares = patch_shares(grid_boxes(2), math.isqrt(len(before)))
        changes = shares @ (after - before).norm(dim=-1).cpu().numpy()
        if not changes[1] > _LOCAL_CHANGE * changes[[0, 2, 3]].max():
            raise ValueError("its outputs are not a grid of the photo's patches")


class TorchEncoder:
    text: Any = None

    def __init__(self, folder: Path) -> None:
        self.device = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        self.batch_size = 16 if self.device == "cpu" else 32
        self._encoder = Encoder(folder, self.device)
        self.side = self._encoder.side

    def encode(self, pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        patches = self._encoder.patches([Image.fromarray(photo) for photo in pixels])
        return np.stack([self._encoder.pool(*seen) for seen in zip(patches, boxes, strict=True)])


class _OneDnnProducts(torch.overrides.TorchFunctionMode):
    """On a CPU, PyTorch gives linear layers to MKL, which is slow on AMD's processors."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and args and args[0].is_cpu and _HAS_ONEDNN:
            return func(args[0].to_mkldnn(), *args[1:], **kwargs or {}).to_dense()
        return func(*args, **kwargs or {})


def _input_side(processor: Any) -> int:
    """The size that the model was trained at, as its processor has it."""
    if timm := getattr(processor, "data_config", None):
        return timm["input_size"][-1]
    if patches := getattr(processor, "max_num_patches", None):  # SigLIP 2's NaFlex models
        return math.isqrt(patches) * processor.patch_size
    size = processor.crop_size if getattr(processor, "do_center_crop", None) else processor.size
    return size.get("height") or size["shortest_edge"]
