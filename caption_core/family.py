"""What a family of models hands to the core."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from flax import nnx
from ml_collections import ConfigDict

from caption_core.model import CaptionModel
from caption_core.training.step import Objective
from input_pipeline import Schema

if TYPE_CHECKING:
    from caption_core.report.findings import Findings
    from caption_core.report.study import Study


@dataclasses.dataclass(frozen=True)
class Family:
    """
    Attributes:
      name: Stored with each run, and checked when the run is loaded.
      defaults: Gives the full config.
      build_model: Gives a model with new weights, sized for a dataset.
      objective: Gives the cross-entropy objective.
      inputs: Gives the inputs that the model reads ("features", "boxes", "labels", "relations",
        "scenes", "concepts"), each with the setting that does without it, or "".
      explain: Gives what `explain` shows of the model's insides. Without it, the page has the
        captions, their scores and each word's probability.
    """

    name: str
    defaults: Callable[[], ConfigDict]
    build_model: Callable[[ConfigDict, Schema, nnx.Rngs], CaptionModel]
    objective: Callable[[ConfigDict], Objective]
    inputs: Callable[[ConfigDict, Schema], Mapping[str, str]]
    explain: Callable[["Study"], "Findings"] | None = None

    def outline(self, config: ConfigDict, schema: Schema) -> CaptionModel:
        """The model with shapes in place of its weights, which costs nothing to build."""
        return nnx.eval_shape(lambda: self.build_model(config, schema, nnx.Rngs(0)))
