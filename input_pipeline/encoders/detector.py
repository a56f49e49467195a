"""A pretrained object detector, which gives a photo's boxes and their labels."""

import collections
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torchvision
import transformers
from PIL import Image

from input_pipeline.encoders.torch_loading import best_device, load_model, running
from input_pipeline.readers.records import FIXED_LABELS, Size

_STRIDE = 32
_LONGEST_ASPECT = 4  # a panorama is squeezed to this


class Detections(NamedTuple):
    """The surest first."""

    boxes: np.ndarray  # from 0 to 1
    labels: list[int]
    top_score: float  # 0 where there are none


class Settings(NamedTuple):
    detector_size: int  # a photo is scaled to the area of a square with this side
    min_score: float
    max_overlap: float
    max_detections: int


class Detector:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.device, self._settings = best_device(), settings
        self._model, self._processor = load_model(
            transformers.AutoModelForObjectDetection, folder, "detector", self.device
        )
        classes = dict(sorted(self._model.config.id2label.items()))
        self.labels = tuple(dict.fromkeys([*FIXED_LABELS, *classes.values()]))
        self._label_of = {number: self.labels.index(name) for number, name in classes.items()}

    def input_size(self, size: Size) -> Size:
        """About the area of the settings' square, in the photo's proportions."""
        stretch = math.sqrt(min(max(size[0] / size[1], 1 / _LONGEST_ASPECT), _LONGEST_ASPECT))
        side = self._settings.detector_size
        width, height = (round(side * s / _STRIDE) for s in (stretch, 1 / stretch))
        return width * _STRIDE, height * _STRIDE

    def __call__(self, photos: Sequence[Image.Image]) -> list[Detections]:
        """Photos of one size go together, so none is padded."""
        rows_of = collections.defaultdict(list)
        for row, photo in enumerate(photos):
            rows_of[photo.size].append(row)
        found: dict[int, Detections] = {}
        for rows in rows_of.values():
            found.update(zip(rows, self._detect([photos[row] for row in rows]), strict=True))
        return [found[row] for row in range(len(photos))]

    def _detect(self, photos: list[Image.Image]) -> Iterator[Detections]:
        settings, processor = self._settings, self._processor
        pixels = processor(images=photos, do_resize=False, return_tensors="pt")["pixel_values"]
        with running():
            outputs = self._model(pixel_values=pixels.to(self.device))
        for found in processor.post_process_object_detection(outputs, settings.min_score):
            boxes, scores, classes = (found[key].cpu() for key in ("boxes", "scores", "labels"))
            boxes = boxes.clamp(0, 1)
            kept = torchvision.ops.nms(boxes, scores, settings.max_overlap)
            kept = kept[: settings.max_detections]
            labels = [self._label_of[number] for number in classes[kept].tolist()]
            yield Detections(boxes[kept].numpy(), labels, max(scores.tolist(), default=0.0))
