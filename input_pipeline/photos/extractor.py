"""What makes features from photos. Feature files, datasets and runs all carry it, as JSON."""

import dataclasses
import json
from typing import Any

from input_pipeline.encoders.pretrained import Pretrained
from input_pipeline.errors import UserError

NAME = "tcic-jax extract"
VERSION = 2  # 1 read deep and many-band files as Pillow has them
DETECTOR = "facebook/detr-resnet-50"
ENCODER = "google/siglip2-base-patch16-224"
ENCODER_OF_VERSION_1 = "google/siglip-base-patch16-224"
GRID = 7
FAST_SIZE = 224


@dataclasses.dataclass(frozen=True)
class Extractor:
    """Regions come from a detector or a grid. A recipe for scenes alone has neither."""

    encoder: Pretrained
    detector: Pretrained | None = None
    detector_size: int = FAST_SIZE  # a photo is scaled to the area of a square with this side
    min_score: float = 0.3
    max_overlap: float = 0.7
    max_detections: int = 15
    grid: int = 0  # cells a side
    clusters: str = ""  # their digest, where the encoder cannot name scenes and cells
    version: int = VERSION

    @property
    def source(self) -> dict[str, Any]:
        """As in `Schema.sources`."""
        fields = dataclasses.asdict(self)
        own = {key: fields.pop(key) for key in ("version", "encoder", "grid", "clusters")}
        used = {key: value for key, value in own.items() if value}
        return {"name": NAME, **used, **(fields if self.detector else {})}

    @classmethod
    def of(cls, source: Any, field: str, where: object) -> "Extractor":
        """The recipe in `source`, which made the `field` of the run or dataset `where`."""
        if not is_recipe(source):
            origin = json.dumps(source) if source else "files that do not say what made them"
            raise UserError(
                f"{where} has {field} from {origin}, not from `python -m input_pipeline.extract`, "
                f"so the same {field} cannot be made for new photos. Train on the output of "
                "extract; or make them with the original's own extractor, and use "
                "`prepare --like` and `evaluate --data`."
            )
        if source["version"] > VERSION:
            raise UserError(
                f"{where} has {field} from version {source['version']} of extract, and this "
                f"release has version {VERSION}. Upgrade tcic-jax."
            )
        fields = {key: value for key, value in source.items() if key != "name"}
        encoder, detector = fields.pop("encoder"), fields.pop("detector", None)
        return cls(Pretrained(**encoder), Pretrained(**detector) if detector else None, **fields)


def is_recipe(source: Any) -> bool:
    return isinstance(source, dict) and source.get("name") == NAME


def is_grid(source: Any) -> bool:
    return is_recipe(source) and "grid" in source
