"""What a dataset's numbers mean. A run keeps a copy, and so captions without its dataset."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.json_files import Location, read_json, write_json
from input_pipeline.text.tokenizer import TOKENIZER_VERSION, Tokenizer
from input_pipeline.text.vocabulary import Vocabulary

# In datasets and runs alike: the schema, and the models that annotate a new image.
ASSETS_FOLDER = "assets"

# Every input that a model can ask for, and how a dataset comes by it.
INPUTS = {
    "features": "prepare it with --features",
    "boxes": "prepare it from features that come with boxes, or with --boxes",
    "labels": "prepare it from features that come with detected labels",
    "relations": "prepare it with --graphs, or with boxes, which give spatial relations",
    "scenes": "prepare it with --scenes, or from a feature file that holds <id>_scenes",
    "concepts": "prepare it with five or more training images whose captions share some words",
}


@dataclasses.dataclass(frozen=True)
class Schema:
    """
    Attributes:
      vocabulary: The words, and their tokenizer.
      feature_size: The width of a region's features.
      sources: For each input that is present, a JSON record of what made it.
      names: What the indices stand for, in those of labels, relations, scenes and concepts
        that are present.
      tokenizer_version: Of the rules that split the captions.
    """

    vocabulary: Vocabulary
    feature_size: int
    sources: Mapping[str, Any]
    names: Mapping[str, tuple[str, ...]] = dataclasses.field(repr=False)
    tokenizer_version: int = TOKENIZER_VERSION

    def count(self, field: str) -> int:
        """How many labels, predicates ("relations"), scenes or concepts there are; 0 if absent."""
        return len(self.names.get(field, ()))

    def require(self, inputs: Mapping[str, str], where: object) -> None:
        """`inputs` maps each input that a model needs to the setting that does without it."""
        problems = [
            f"{where} has no {field}, which this recipe needs: {INPUTS[field]}"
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
            elif other.sources[field] != self.sources[field]:
                cause = f"has {field} from {other.sources[field]}, not {self.sources[field]}"
            elif other.names.get(field) != self.names.get(field):
                cause = f"numbers its {field} differently"
            else:
                continue
            raise UserError(
                f"{where} {cause}. The run can only caption data made like its training data."
            )

    def save(self, folder: Location) -> None:
        (folder / ASSETS_FOLDER).mkdir(exist_ok=True)
        write_json(folder / ASSETS_FOLDER / "schema.json", dataclasses.asdict(self))

    @classmethod
    def load(cls, folder: Location) -> "Schema":
        """Read the schema of a dataset or a run."""
        stored = read_json(folder / ASSETS_FOLDER / "schema.json")
        vocabulary = stored["vocabulary"]
        settings = vocabulary.get("tokenizer", {}) | {"version": stored["tokenizer_version"]}
        return cls(
            Vocabulary(tuple(vocabulary["words"]), vocabulary["size"], Tokenizer(**settings)),
            stored["feature_size"],
            stored["sources"],
            {field: tuple(names) for field, names in stored["names"].items()},
            stored["tokenizer_version"],
        )
