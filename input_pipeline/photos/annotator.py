"""A photo's regions, their features and labels, and its scenes, from pretrained models in PyTorch.

The encoder reads a photo once, and each region's feature is pooled from the patches in its box.
SigLIP's text tower names the scenes, and the cells of a grid.
"""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from input_pipeline.allocator import keep_freed_memory
from input_pipeline.encoders.detector import Detections, Detector, Settings
from input_pipeline.encoders.regions import grid_boxes
from input_pipeline.encoders.text_tower import TextTower
from input_pipeline.encoders.torch_encoder import Encoder
from input_pipeline.errors import UserError
from input_pipeline.photos.extractor import Extractor
from input_pipeline.photos.naming import cell_labels, scene_probabilities
from input_pipeline.photos.places import PLACES, prompt
from input_pipeline.photos.subjects import SUBJECTS
from input_pipeline.readers.records import FIXED_LABELS, Arrays, Size


class Scaled(NamedTuple):
    """All that is kept of a decoded photo."""

    size: Size
    for_encoder: Image.Image
    for_detector: Image.Image | None


@contextlib.contextmanager
def _out_of_memory_hint(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(
            f"PyTorch ran out of GPU memory. {advice} If JAX is using the same GPU, it holds 75% "
            "of it, unless it is started with XLA_PYTHON_CLIENT_PREALLOCATE=false."
        ) from None


class PhotoAnnotator:
    """Computes `fields`, of "features" (with boxes and labels) and "scenes".

    A photo is never padded, so its arrays do not depend on the others in its batch.
    `copies` may name another place for the recipe's "detector" or "encoder".

    Attributes:
      names: Of the labels and scenes that it gives.
      unnamed: Those of "labels" and "scenes" that its encoder cannot name. `Clusters` gives them,
        from the features, which are then put out whatever `fields` says.
      top_scores: The detector's best score in each photo so far.
    """

    @_out_of_memory_hint("The pretrained models do not fit.")
    def __init__(
        self, recipe: Extractor, fields: Collection[str], copies: Mapping[str, str | None]
    ) -> None:
        self.recipe, self._has_regions = recipe, "features" in fields
        self.device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self.batch_size = 32
        if self.device == "cpu":
            self.batch_size = 4 if recipe.detector else 16
            keep_freed_memory()
        self.names: dict[str, tuple[str, ...]] = {}
        self.top_scores: list[float] = []
        folder = recipe.encoder.folder("encoder", copies.get("encoder"))
        self._encoder = Encoder(folder, self.device)
        self._detector = self._places = self._subjects = None
        if recipe.detector and self._has_regions:
            detector_folder = recipe.detector.folder("detector", copies.get("detector"))
            settings = Settings(*(getattr(recipe, name) for name in Settings._fields))
            self._detector = Detector(detector_folder, settings, self.device)
            self.names["labels"] = self._detector.labels

        needs = {"labels": self._has_regions and bool(recipe.grid), "scenes": "scenes" in fields}
        if self._encoder.siglip is None:
            self.unnamed = [field for field, is_needed in needs.items() if is_needed]
            return
        self.unnamed = []
        tower = TextTower(self._encoder.siglip, folder, recipe.encoder.sha256, self.device)
        if needs["labels"]:
            self.names["labels"] = (*FIXED_LABELS, *SUBJECTS)
            self._subjects = tower.embed([prompt(subject) for subject in SUBJECTS], "regions")
        if needs["scenes"]:
            self.names["scenes"] = PLACES
            places = tower.embed([prompt(place) for place in PLACES], "scenes")
            self._places = places.astype(np.float64) * tower.logit_scale

    def scale(self, photo: Image.Image) -> Scaled:
        """Safe to call from other threads."""

        def resized(size: Size) -> Image.Image:
            # One filter, whatever the encoder's own: stored features were made with this one.
            return photo.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)

        for_detector = resized(self._detector.input_size(photo.size)) if self._detector else None
        return Scaled(photo.size, resized((self._encoder.side,) * 2), for_detector)

    @_out_of_memory_hint("Lower --batch-size.")
    def __call__(self, photos: Sequence[Scaled]) -> list[Arrays]:
        """Each photo's arrays, as a feature file holds them."""
        patches = self._encoder.patches([photo.for_encoder for photo in photos])
        detections: Sequence[Detections | None] = [None] * len(photos)
        if self._detector:
            detections = self._detector([p.for_detector for p in photos if p.for_detector])
            self.top_scores += [found.top_score for found in detections]
        return [
            self._arrays(photo.size, *seen)
            for photo, *seen in zip(photos, patches, detections, strict=True)
        ]

    def _arrays(self, size: Size, patches: torch.Tensor, found: Detections | None) -> Arrays:
        """The whole photo comes first; then the detections and the quadrants, or the grid."""
        arrays, parts = {}, [grid_boxes(1)]
        if found is not None:
            parts += [found.boxes, grid_boxes(2)]
            arrays["labels"] = np.array([0, *found.labels, 1, 1, 1, 1], np.int32)
        elif self._has_regions:
            parts += [grid_boxes(self.recipe.grid)]
        boxes = np.concatenate(parts)
        features = self._encoder.pool(patches, boxes)
        if self._has_regions or self.unnamed:
            arrays["features"] = (features * math.sqrt(features.shape[1])).astype(np.float16)
        if self._has_regions:
            arrays["boxes"] = boxes * np.array(size * 2, np.float32)
            arrays["size"] = np.array(size, np.int32)
        if self._subjects is not None:
            arrays["labels"] = cell_labels(features[1:] @ self._subjects.T)
        if self._places is not None:
            arrays["scenes"] = scene_probabilities(self._places @ features[0])
        return arrays
