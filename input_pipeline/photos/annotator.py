"""A photo's regions, their features and labels, and its scenes, from pretrained models.

The encoder reads a photo once, and each region's feature is pooled from the patches in its box.
SigLIP's text tower names the scenes, and the cells of a grid that has no objects.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from input_pipeline.encoders.pretrained import require_extra
from input_pipeline.encoders.regions import grid_boxes, squeeze
from input_pipeline.photos import objects
from input_pipeline.photos.extractor import Extractor
from input_pipeline.photos.levels import Notify
from input_pipeline.photos.naming import cell_labels, scene_probabilities
from input_pipeline.photos.pixels import full_size
from input_pipeline.photos.places import PLACES, prompt
from input_pipeline.photos.subjects import SUBJECTS
from input_pipeline.readers.records import FIXED_LABELS, Arrays, Size

if TYPE_CHECKING:
    from input_pipeline.encoders.detector import Detections, Detector


class Scaled(NamedTuple):
    """All that is kept of a decoded photo."""

    size: Size
    for_encoder: np.ndarray
    for_detector: Image.Image | None


class PhotoAnnotator:
    """Computes `fields`, of "features" (with boxes and labels) and "scenes".

    A photo is never padded, so its arrays do not depend on the others in its batch.
    `copies` may name another place for the extractor's "detector" or "encoder".

    Attributes:
      names: Of the labels and scenes that it gives.
      unnamed: Those of "labels" and "scenes" that its encoder cannot name. `Clusters` gives them.
      text: The encoder's text tower, if it has one.
      top_scores: The detector's best score in each photo so far.
    """

    def __init__(
        self, extractor: Extractor, fields: Collection[str], copies: Mapping[str, str | None]
    ) -> None:
        from input_pipeline.encoders.loading import load_encoder

        self.extractor, has_regions = extractor, "features" in fields
        folder = extractor.encoder.folder("encoder", copies.get("encoder"))
        self._encoder = load_encoder(folder, extractor.is_exact)
        self.device, self.batch_size = self._encoder.device, self._encoder.batch_size
        self.names: dict[str, tuple[str, ...]] = {}
        self.top_scores: list[float] = []
        self._grid = extractor.grid if has_regions else 0
        self._detector = self._places = self._subjects = None
        if extractor.detector and has_regions:
            self._detector = _load_detector(extractor, copies.get("detector"))
            self.names["labels"] = self._detector.labels
        self._objects = extractor.objects if has_regions else 0
        if self._objects:
            self.names["labels"] = objects.LABELS

        names_cells = bool(self._grid and not self._objects)
        needed = ["labels"] * names_cells + ["scenes"] * ("scenes" in fields)
        self.text = tower = self._encoder.text
        self.unnamed = [] if tower else needed
        if tower and "labels" in needed:
            self.names["labels"] = (*FIXED_LABELS, *SUBJECTS)
            self._subjects = tower.embed_names([prompt(name) for name in SUBJECTS], "things")
        if tower and "scenes" in needed:
            self.names["scenes"] = PLACES
            places = tower.embed_names([prompt(place) for place in PLACES], "places")
            self._places = places.astype(np.float64) * tower.logit_scale

    def scale(self, content: bytes | Image.Image, notify: Notify) -> Scaled:
        """Safe to call from other threads. Raises ValueError, if it cannot be decoded."""
        photo = self.extractor.decode(content, notify, self._encoder.side)
        for_encoder, detector = self._encoder.squeeze(photo), self._detector
        for_detector = squeeze(photo, detector.input_size(photo.size)) if detector else None
        return Scaled(full_size(photo), np.asarray(for_encoder), for_detector)

    def __call__(self, photos: Sequence[Scaled]) -> Iterator[Arrays]:
        """Sets the encoder to work, and waits for it only when the first arrays are read."""
        detections: Sequence[Detections | None] = [None] * len(photos)
        most = 1 + self._grid**2
        if self._detector:
            detections = self._detector([p.for_detector for p in photos if p.for_detector])
            self.top_scores += [found.top_score for found in detections]
            most = 1 + self.extractor.max_detections + 4
        regions = [self._regions(found) for found in detections]
        boxes = np.stack([np.resize(own["boxes"], (most, 4)) for own in regions])
        features = self._encoder.encode(np.stack([p.for_encoder for p in photos]), boxes)

        def finished() -> Iterator[Arrays]:
            for photo, own, pooled in zip(photos, regions, np.asarray(features), strict=True):
                arrays = self._with_objects({**own, "features": pooled[: len(own["boxes"])]})
                named = self._named(arrays["features"])
                yield {**arrays, **named, "size": np.array(photo.size, np.int32)}

        return finished()

    def _regions(self, found: "Detections | None") -> Arrays:
        """The whole photo comes first; then the detections and the quadrants, or the grid."""
        if self.extractor.tokens:
            return {"boxes": grid_boxes(self.extractor.tokens)}
        if found is None:
            cells = [grid_boxes(self._grid)] if self._grid else []
            return {"boxes": np.concatenate([grid_boxes(1), *cells])}
        return {
            "boxes": np.concatenate([grid_boxes(1), found.boxes, grid_boxes(2)]),
            "labels": np.array([0, *found.labels, 1, 1, 1, 1], np.int32),
        }

    def _with_objects(self, arrays: Arrays) -> Arrays:
        if not self._objects:
            return arrays
        features, boxes = objects.find_objects(arrays["features"][1:], self._objects)
        return {
            "features": np.concatenate([arrays["features"], features]),
            "boxes": np.concatenate([arrays["boxes"], boxes]),
            "labels": objects.kinds(self._grid**2, len(boxes)),
        }

    def _named(self, features: np.ndarray) -> Arrays:
        length = 1 if self.extractor.tokens else math.sqrt(features.shape[1])
        arrays = {"features": (features * length).astype(np.float16)}
        if self._subjects is not None:
            arrays["labels"] = cell_labels(features[1:] @ self._subjects.T)
        if self._places is not None:
            arrays["scenes"] = scene_probabilities(self._places @ features[0])
        return arrays


def _load_detector(extractor: Extractor, copy: str | None) -> "Detector":
    require_extra()
    from input_pipeline.encoders.detector import Detector, Settings

    assert extractor.detector
    settings = Settings(*(getattr(extractor, name) for name in Settings._fields))
    return Detector(extractor.detector.folder("detector", copy), settings)
