"""What makes features from photos. Feature files, datasets and runs all carry it, as JSON."""

import dataclasses
import functools
import hashlib
import importlib.util
import json
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError

NAME = "tcic-jax extract"
VERSION = 2  # 1 read deep and many-band files as Pillow has them
DETECTOR = "facebook/detr-resnet-50"
ENCODER = "google/siglip2-base-patch16-224"
ENCODER_OF_VERSION_1 = "google/siglip-base-patch16-224"
GRID = 7
FAST_SIZE = 224

_DIGESTED = ("config.json", "preprocessor_config.json", "*.safetensors")
_OPTIONAL = "preprocessor_config.json"  # timm's models keep theirs in config.json
_EXTRA = (
    *("torch", "torchvision", "transformers", "timm", "sentencepiece"),
    *("pillow_heif", "tifffile", "imagecodecs"),
)


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A model is known by its files' digest, so a copy serves wherever it lies."""

    model: str  # a name on the Hugging Face Hub, or a folder
    revision: str | None  # the Hub's commit
    sha256: str

    @classmethod
    def find(cls, model: str) -> "Pretrained":
        folder = _locate(model, None)
        if _is_folder(model):
            return cls(str(folder), None, _digest(folder))
        return cls(model, folder.name, _digest(folder))

    def folder(self, role: str, copy: str | None = None) -> Path:
        """Where its files are: in the `copy` that the user names, or where the recipe says."""
        if copy is None and self.revision is None and not Path(self.model).is_dir():
            raise UserError(
                f"The {role} was read from {self.model}, which is not on this machine. "
                f"Name a copy of it with --{role}."
            )
        folder = _locate(copy, None) if copy else _locate(self.model, self.revision)
        if _digest(folder) != self.sha256:
            raise UserError(
                f"{folder} is not the {role} that made the features, which was {self}: its files "
                f"differ. Name an exact copy with --{role}."
            )
        return folder

    def __str__(self) -> str:
        return f"{self.model} at {self.revision[:12]}" if self.revision else self.model


@dataclasses.dataclass(frozen=True)
class Recipe:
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
    def of(cls, source: Any, field: str, where: object) -> "Recipe":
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


def require_extra() -> None:
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise UserError(
            f"Reading photos needs {', '.join(missing)}. In a clone of tcic-jax, install the "
            'photos extra: pip install ".[photos]"'
        )


def _is_folder(model: str) -> bool:
    return Path(model).expanduser().is_dir()


def _locate(model: str, revision: str | None) -> Path:
    require_extra()
    if revision is None and _is_folder(model):
        return Path(model).expanduser().resolve()
    from input_pipeline.hub import download

    return download(model, revision)


@functools.cache
def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for pattern in _DIGESTED:
        if not (paths := sorted(folder.glob(pattern))) and pattern != _OPTIONAL:
            raise UserError(
                f"{folder} has no {pattern}. Give a model and its image processor as "
                "transformers' save_pretrained writes them."
            )
        for path in paths:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
