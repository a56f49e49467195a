"""The options that `extract` and `fit` share, and the extractor that they ask for."""

import argparse
import dataclasses
import os
from pathlib import Path

from input_pipeline import flags
from input_pipeline.data.assets import Assets
from input_pipeline.data.schema import SCHEMA_FILE
from input_pipeline.encoders.loading import tokens_a_side
from input_pipeline.encoders.pretrained import Pretrained, require_extra
from input_pipeline.errors import UserError
from input_pipeline.photos.clusters import Clusters
from input_pipeline.photos.extractor import (
    DETECTOR,
    ENCODER,
    FAST_SIZE,
    GRID,
    OBJECTS,
    Extractor,
)
from input_pipeline.readers.feature_file import read_extractor

_ALLOWED = {
    "regions": (("objects", "grid", "detector"), "objects, grid or detector"),
    "grid": (range(2, 15), "2 to 14"),
    "detector_size": (range(128, 1345), "128 to 1344"),
    "batch_size": (range(1, 2**16 + 1), "1 to 65,536"),
}


@dataclasses.dataclass(frozen=True)
class PhotoOptions:
    """As the flags of the same names. One left at None takes its default."""

    encoder: str | None = None
    regions: str | None = None
    grid: int | None = None
    detector: str | None = None
    detector_size: int | None = None
    like: str | os.PathLike[str] | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        for name, (allowed, wanted) in _ALLOWED.items():
            if (value := getattr(self, name)) is not None and value not in allowed:
                raise UserError(f"{_flag(name)} is {value!r}. Give {wanted}.")
        if self.wants_detector and self.wants_grid:
            raise UserError("Regions come from a detector or from a grid. Give the options of one.")
        for name in ("regions", "grid", "detector_size"):
            if self.like and getattr(self, name):
                raise UserError(f"--like keeps the original's extractor. Leave out {_flag(name)}.")

    @classmethod
    def from_flags(cls, args: argparse.Namespace) -> "PhotoOptions":
        return cls(**{field.name: getattr(args, field.name) for field in dataclasses.fields(cls)})

    @property
    def wants_detector(self) -> bool:
        return bool(self.regions == "detector" or self.detector or self.detector_size)

    @property
    def wants_grid(self) -> bool:
        return bool(self.regions in ("objects", "grid") or self.grid)

    def new_extractor(self, scenes_only: bool) -> Extractor:
        if self.wants_detector:
            require_extra()
        encoder = Pretrained.find(self.encoder or ENCODER)
        if side := tokens_a_side(encoder):
            if scenes_only or self.wants_detector or self.wants_grid:
                raise UserError(
                    f"{encoder.model} gives each photo its own {side**2} tokens, and no scenes. "
                    "Leave out the options for regions and scenes."
                )
            return Extractor(encoder, tokens=side)
        if self.wants_detector:
            detector = Pretrained.find(self.detector or DETECTOR)
            return Extractor(encoder, detector, self.detector_size or FAST_SIZE)
        if scenes_only or self.regions == "grid":
            return Extractor(encoder, grid=0 if scenes_only else self.grid or GRID)
        return Extractor(encoder, grid=self.grid or GRID, objects=OBJECTS)

    def extractor_like(self, field: str) -> tuple[Extractor, Clusters | None]:
        """What made the `field` of the run, dataset or feature file `like`, and its clusters."""
        like = Path(self.like or "").expanduser()
        if like.is_file():
            source, files = read_extractor(like)
            found = Extractor.of(source, field, like)
            if field == "features" and not (found.detector or found.grid or found.tokens):
                raise UserError(
                    f"{like} holds only scenes. Add --scenes-only, or leave out --like."
                )
            return found, Clusters.load(Assets(like, files.get), source)
        if SCHEMA_FILE not in (assets := Assets.of(like)):
            raise UserError(f"{like} is not a dataset or a run, nor a feature file. Check --like.")
        sources = assets.schema().sources
        if field not in sources:
            raise UserError(f"{like} has no {field}. Leave out --like.")
        return Extractor.of(sources[field], field, like), Clusters.load(assets, sources[field])

    def disagreements(self, begun: Extractor) -> list[str]:
        """The flags that ask for something else than the extractor that has begun the work."""
        agrees = {
            "encoder": _is_same(self.encoder, begun.encoder),
            "regions": self.regions in (None, begun.regions),
            "grid": self.grid in (None, begun.grid),
            "detector": _is_same(self.detector, begun.detector),
            "detector_size": self.detector_size in (None, begun.detector and begun.detector_size),
        }
        return [_flag(name) for name, holds in agrees.items() if not holds]

    def copies(self, extractor: Extractor) -> dict[str, str | None]:
        """Other places for the models. A model's own name stands for the revision that it had."""
        roles = {"encoder": extractor.encoder, "detector": extractor.detector}
        given = {role: getattr(self, role) for role in roles}
        return {r: given[r] for r, model in roles.items() if model and given[r] != model.model}


def add_photo_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--encoder", metavar="MODEL", help=f"a vision model's name or folder ({ENCODER})")
    add("--regions", choices=_ALLOWED["regions"][0], help="where regions come from (objects)")
    add("--grid", type=int, metavar="N", help=f"cells a side ({GRID})")
    add("--detector", metavar="MODEL", help=f"a name or folder ({DETECTOR})")
    add("--detector-size", type=int, metavar="PIXELS", help=f"800 finds small things ({FAST_SIZE})")
    add("--like", type=flags.path, metavar="RUN", help="encode as this run, dataset or file did")
    add("--batch-size", type=int, metavar="N", help="photos encoded at once (to suit the device)")


def _is_same(given: str | None, model: Pretrained | None) -> bool:
    if given is None or model is None:
        return given is None
    return given == model.model or model.is_known_by(Pretrained.find(given).sha256)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
