"""What makes features from photos. Feature files, datasets and runs all carry it, as JSON."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from input_pipeline.encoders.pretrained import Pretrained
from input_pipeline.errors import UserError
from input_pipeline.photos import pixels
from input_pipeline.photos.levels import Notify, Range, own_levels, spread

NAME = "tcic-jax extract"
# 2 added `levels`, 3 `objects` and `tokens`, 4 colour profiles and backdrops, and 5 `is_exact`.
VERSION = 5
DETECTOR = "facebook/detr-resnet-50"
ENCODER = "google/siglip2-base-patch16-224"
GRID = 7
OBJECTS = 8
FAST_SIZE = 224
SPARE = 1.4  # pixels a side are decoded for each that a model reads, as libjpeg's scaling blurs


@dataclasses.dataclass(frozen=True)
class Extractor:
    """Regions come from a detector, a grid or the encoder's tokens. One for scenes has none."""

    encoder: Pretrained
    detector: Pretrained | None = None
    detector_size: int = FAST_SIZE  # a photo is scaled to the area of a square with this side
    min_score: float = 0.3
    max_overlap: float = 0.7
    max_detections: int = 15
    grid: int = 0  # cells a side
    objects: int = 0  # the most that are found among the cells, and follow them as regions
    tokens: int = 0  # a side, where the regions are the encoder's own tokens, with no names
    clusters: str = ""  # their digest, where the encoder cannot name scenes and cells
    # The collection's black and white, for each type of value that has more than 8 bits.
    levels: Mapping[str, list[float]] = dataclasses.field(default_factory=dict)
    version: int = VERSION

    @property
    def source(self) -> dict[str, Any]:
        """As in `Schema.sources`."""
        fields = dataclasses.asdict(self)
        of_all = ("version", "encoder", "grid", "objects", "tokens", "clusters", "levels")
        own = {key: fields.pop(key) for key in of_all}
        used = {key: value for key, value in own.items() if value}
        return {"name": NAME, **used, **(fields if self.detector else {})}

    @classmethod
    def of(cls, source: Any, field: str, where: object) -> "Extractor":
        """The one in `source`, which made the `field` of the run or dataset `where`."""
        if not is_extracted(source):
            origin = json.dumps(source) if source else "files that do not say what made them"
            raise UserError(
                f"{where} has {field} from {origin}, not from `fit` or `extract`, so the same "
                f"{field} cannot be made for new photos. Train with `fit`; or make them with the "
                "original's own extractor, and use `prepare --like` and `evaluate --data`."
            )
        if source["version"] > VERSION:
            raise UserError(
                f"{where} has {field} from version {source['version']} of extract, and this "
                f"release has version {VERSION}. Upgrade tcic-jax."
            )
        fields = {key: value for key, value in source.items() if key != "name"}
        encoder, detector = fields.pop("encoder"), fields.pop("detector", None)
        return cls(Pretrained(**encoder), Pretrained(**detector) if detector else None, **fields)

    @property
    def fields(self) -> list[str]:
        """The inputs that it gives each photo, if it gives regions."""
        return ["features", "boxes"] if self.tokens else ["features", "boxes", "labels", "scenes"]

    @property
    def regions(self) -> str:
        """As `--regions` says it."""
        return next((k for k in ("detector", "objects", "tokens") if getattr(self, k)), "grid")

    @property
    def is_exact(self) -> bool:
        """Whether it decodes a large JPEG whole, and has SmolVLM compute every patch."""
        return self.version < 5

    def decode(self, photo: bytes | Image.Image, notify: Notify, side: int) -> Image.Image:
        """As the photos that it has encoded already were, for models that read `side` pixels."""
        levels = functools.partial(self._levels_of, notify)
        enough = 0 if self.is_exact else int(SPARE * max(side, self.detector_size))
        return pixels.decode(photo, notify, levels, self.version < 4, enough)

    def _levels_of(self, notify: Notify, values: np.ndarray, no_data: float | None) -> Range:
        """A deep photo's black and white."""
        kind = values.dtype.name
        if kind in self.levels:
            black, white = self.levels[kind]
            if spread(values, no_data)[1] > white:
                notify(f"values above the collection's white of {white:,g}, which are cut there")
            return black, white
        if self.version == 1:
            highest = float(np.nan_to_num(values).max())
            whites = (65535,) if kind == "uint16" else (1, 255, 65535, highest)
            return 0, next(white for white in whites if white >= highest)
        notify(f"{kind} values, for which the extractor has no scale, so each photo gets its own")
        return own_levels(values, no_data)


def is_extracted(source: Any) -> bool:
    return isinstance(source, dict) and source.get("name") == NAME


def is_grid(source: Any) -> bool:
    return is_extracted(source) and "grid" in source


def starts_with_whole(source: Any) -> bool:
    """Whether a photo's first region is known to be all of it."""
    return is_extracted(source) and "tokens" not in source


def is_tokens(source: Any) -> bool:
    return is_extracted(source) and "tokens" in source


def first_object(source: Any) -> int:
    """The row at which a photo's objects begin, or 0 if `source` finds none among its cells."""
    return 1 + source["grid"] ** 2 if is_extracted(source) and "objects" in source else 0
