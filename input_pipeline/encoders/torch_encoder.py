"""Any vision model of transformers or timm as an encoder: a box's feature is its patches' mean."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from PIL import Image

from input_pipeline.encoders.regions import grid_boxes, patch_shares, squeeze
from input_pipeline.encoders.torch_loading import best_device, load_model, loading, running

_LOCAL_CHANGE = 1.1  # a quadrant's patches follow its pixels this much more than the others do


class TorchEncoder:
    text: Any = None

    def __init__(self, folder: Path) -> None:
        self.device = best_device()
        self.batch_size = 16 if self.device == "cpu" else 32
        model, self._processor = load_model(transformers.AutoModel, folder, "encoder", self.device)
        self._model = getattr(model, "vision_model", model)
        with loading(folder, "encoder"):
            self.side = _input_side(self._processor)
            self._check_patches_keep_their_place()

    @property
    def width(self) -> int:
        blank = np.zeros((1, self.side, self.side, 3), np.uint8)
        return self.encode(blank, grid_boxes(1)[None]).shape[-1]

    def squeeze(self, photo: Image.Image) -> Image.Image:
        return squeeze(photo, (self.side, self.side))

    @running()
    def encode(self, pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        patches = self._patches(pixels)
        shares = patch_shares(boxes, math.isqrt(patches.shape[1]))
        means = patches.new_tensor(shares / shares.sum(axis=-1, keepdims=True)) @ patches
        return torch.nn.functional.normalize(means, dim=-1).cpu().numpy()

    def _patches(self, pixels: np.ndarray) -> torch.Tensor:
        """[photos, patches, width], in reading order."""
        states = self._model(**self._inputs(pixels)).last_hidden_state
        if states.ndim == 4:  # a feature map, with its channels first or last
            is_first = states.shape[2] == states.shape[3]
            return (states.movedim(1, -1) if is_first else states).flatten(1, 2)
        return states[:, -(math.isqrt(states.shape[1]) ** 2) :]  # less class and register tokens

    def _inputs(self, pixels: np.ndarray) -> dict[str, torch.Tensor]:
        photos = [Image.fromarray(photo) for photo in pixels]
        if timm := getattr(self._processor, "data_config", None):  # whose processor always crops
            transforms = torchvision.transforms.functional
            values = torch.stack([transforms.to_tensor(photo) for photo in photos])
            inputs = {"pixel_values": transforms.normalize(values, timm["mean"], timm["std"])}
        else:
            whole = {"do_resize": False, "do_center_crop": False}
            inputs = self._processor(images=photos, return_tensors="pt", **whole)
        return {name: values.to(self.device) for name, values in inputs.items()}

    @running()
    def _check_patches_keep_their_place(self) -> None:
        """Some models shuffle their patches, or put out other tokens in just the same shape."""
        pixels, half = np.full((2, self.side, self.side, 3), 128, np.uint8), self.side // 2
        noise = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
        pixels[1, :half, half : 2 * half] = np.asarray(Image.fromarray(noise).resize((half, half)))
        plain, marked = self._patches(pixels)
        shares = patch_shares(grid_boxes(2), math.isqrt(len(plain)))
        changes = shares @ (marked - plain).norm(dim=-1).cpu().numpy()
        if not changes[1] > _LOCAL_CHANGE * changes[[0, 2, 3]].max():
            raise ValueError("its outputs are not a grid of the photo's patches")


def _input_side(processor: Any) -> int:
    """The size that the model was trained at, as its processor has it."""
    if timm := getattr(processor, "data_config", None):
        return timm["input_size"][-1]
    size = processor.crop_size if getattr(processor, "do_center_crop", None) else processor.size
    return size.get("height") or size["shortest_edge"]
