"""What a dataset's numbers mean. A run keeps a copy, and so captions without its dataset."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.errors import UserError
from input_pipeline.json_files import Location, write_json
from input_pipeline.text.facts import NO_FACTS, FactColumns
from input_pipeline.text.tokenizer import Tokenizer
from input_pipeline.text.vocabulary import Vocabulary

# In datasets and runs alike: the schema, and the models that annotate a new image.
ASSETS_FOLDER, SCHEMA_FILE = "assets", "schema.json"

# The inputs that `prepare` makes, and how a dataset comes by it.
INPUTS = {
    "features": "prepare it with --features",
    "boxes": "prepare it from features that come with boxes, or with --boxes",
    "labels": "prepare it from features that come with detected labels",
    "relations": "prepare it with --graphs, or with boxes, which give spatial relations",
    "scenes": "prepare it with --scenes, or from a feature file that holds <id>_scenes",
    "concepts": "prepare it with five or more training images whose captions share some words",
}


class FeatureScale(NamedTuple):
    """How large a dataset's features are.

    Attributes:
      factor: The power of two that they were multiplied by. It is 1 for those of ordinary size.
      peak: The largest of a typical image's stored features, or 0 if that was not measured.
    """

    factor: float = 1.0
    peak: float = 0.0

    def left_for(self, features: Any) -> "FeatureScale":
        """Less the factor, for features that have had it, such as a dataset's own."""
        values = np.asarray(features)
        if self.factor == 1 or not self.peak or values.dtype.kind != "f" or not values.any():
            return self
        off = np.log(float(np.abs(values).max()) / self.peak)
        return self._replace(factor=1.0) if abs(off) < abs(off + np.log(self.factor)) else self


UNSCALED = FeatureScale()


class Extra(NamedTuple):
    """An input of one's own: an array of this shape for each image, or for each of its regions."""

    shape: tuple[int, ...] = ()
    dtype: str = "float32"  # or "int32" or "bool"
    per_region: bool = False

    def shape_for(self, regions: int) -> tuple[int, ...]:
        return (regions, *self.shape) if self.per_region else self.shape

    def checked(self, given: Any, regions: int, what: str) -> np.ndarray:
        """One image's values as they are stored, or a `UserError` that starts with `what`."""
        values, shape = np.asarray(given), self.shape_for(regions)
        if values.shape != shape or values.dtype.kind not in "biuf":
            raise UserError(
                f"{what} is {values.dtype.name} of shape {values.shape}. Give numbers of shape "
                f"{shape}. Where lengths differ, pad them, and add a mask as another input."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            stored = values.astype(self.dtype)
        if not (np.isfinite(stored) if self.dtype == "float32" else stored == values).all():
            raise UserError(f"{what} has values that are not finite {self.dtype}s. Replace them.")
        return stored


def same_source(first: Any, second: Any) -> bool:
    """A pretrained model is known by its digest, whatever it is called and wherever it lies."""
    return _with_models(first, _digest_alone) == _with_models(second, _digest_alone)


def _digest_alone(model: dict[str, Any]) -> str:
    return model["sha256"]


def _without_path(model: dict[str, Any]) -> dict[str, Any]:
    is_local = not model.get("revision")  # a Windows path splits at both kinds of slash
    return model | {"model": PureWindowsPath(model["model"]).name} if is_local else model


def _with_models(source: Any, change: Callable[[dict[str, Any]], Any]) -> Any:
    if not isinstance(source, dict):
        return source
    if {"model", "sha256"} <= source.keys():
        return change(source)
    return {key: _with_models(value, change) for key, value in source.items()}


@dataclasses.dataclass(frozen=True)
class Schema:
    """
    Attributes:
      vocabulary: The words, and their tokenizer.
      feature_size: The width of a region's features.
      sources: For each input that is present, a JSON record of what made it.
      names: What the indices stand for, in those of labels, relations, scenes and concepts
        that are present.
      feature_scale: What new features must be multiplied by, to be like the stored ones.
      facts: The columns that say what the user knows of each image.
    """

    vocabulary: Vocabulary
    feature_size: int
    sources: Mapping[str, Any]
    names: Mapping[str, tuple[str, ...]] = dataclasses.field(repr=False)
    feature_scale: FeatureScale = UNSCALED
    facts: FactColumns = NO_FACTS

    @functools.cached_property
    def extras(self) -> dict[str, Extra]:
        """The inputs that were attached to the dataset."""
        return {
            name: Extra(tuple(source["shape"]), source["dtype"], source["per_region"])
            for name, source in self.sources.items()
            if name not in INPUTS
        }

    def count(self, field: str) -> int:
        """How many labels, predicates ("relations"), scenes or concepts there are; 0 if absent."""
        return len(self.names.get(field, ()))

    def identities(self, field: str) -> tuple[str, ...]:
        """What knows each index in another schema: its name, or its place in a stored grouping."""
        source, names = self.sources.get(field), self.names.get(field, ())
        if field == "scenes" and isinstance(source, dict) and "clusters" in source:
            return tuple(f"{source['clusters']} {n}" for n in range(len(names)))
        return names

    def require(self, inputs: Mapping[str, str], where: object) -> None:
        """`inputs` maps each input that a model needs to the setting that does without it."""
        problems = [
            f"{where} has no {field}, which this recipe needs: "
            + INPUTS.get(field, f"add it with Dataset.attach({field!r}, values)")
            + (f", or set {setting}." if setting else ".")
            for field, setting in inputs.items()
            if field not in self.sources
        ]
        if problems:
            raise UserError("\n".join(problems))

    def check_same_source(self, other: "Schema", inputs: Collection[str], where: object) -> None:
        """Refuse data that a model trained under this schema would misread."""
        for field in inputs:
            if field not in other.sources:
                cause = f"has no {field}"
            elif field == "features" and other.feature_size != self.feature_size:
                cause = f"has features of width {other.feature_size}, not {self.feature_size}"
            elif field in self.extras:  # whose values differ from dataset to dataset
                if other.extras[field] == self.extras[field]:
                    continue
                cause = f"has {field} as {other.extras[field]}, not {self.extras[field]}"
            elif not same_source(other.sources[field], self.sources[field]):
                cause = f"has {field} from {other.sources[field]}, not {self.sources[field]}"
            elif field == "features" and other.feature_scale.factor != self.feature_scale.factor:
                cause = "has features of another scale: prepare it with --like the run"
            elif other.identities(field) != self.identities(field):
                cause = f"numbers its {field} differently"
            else:
                continue
            raise UserError(
                f"{where} {cause}. The run can only caption data made like its training data."
            )

    def for_export(self) -> "Schema":
        """Less what captioning does not need: the words that the model lacks, and local paths."""
        vocabulary = dataclasses.replace(self.vocabulary, words=self.vocabulary.known_words)
        sources = _with_models(dict(self.sources), _without_path)
        return dataclasses.replace(self, vocabulary=vocabulary, sources=sources)

    def document(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"feature_scale": self.feature_scale._asdict()}

    def save(self, folder: Location) -> None:
        (folder / ASSETS_FOLDER).mkdir(exist_ok=True)
        write_json(folder / ASSETS_FOLDER / SCHEMA_FILE, self.document())

    @classmethod
    def of_document(cls, stored: dict[str, Any]) -> "Schema":
        vocabulary = stored["vocabulary"]
        tokenizer = Tokenizer(**vocabulary["tokenizer"])
        return cls(
            Vocabulary(tuple(vocabulary["words"]), vocabulary["size"], tokenizer),
            stored["feature_size"],
            stored["sources"],
            {field: tuple(names) for field, names in stored["names"].items()},
            FeatureScale(**stored["feature_scale"]),
            FactColumns(**{key: tuple(values) for key, values in stored["facts"].items()}),
        )
