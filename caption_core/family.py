"""What a family of models hands to the core."""

import dataclasses
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex

import jax
from flax import nnx
from ml_collections import ConfigDict

from caption_core.config.installed import entry_point_of
from caption_core.config.recipe_files import apply_recipe
from caption_core.introspection.findings import Findings
from caption_core.introspection.study import Study
from caption_core.modeling.cues import word_cues
from caption_core.modeling.losses import Objective
from caption_core.modeling.model import CaptionModel, frozen_of, weights_of, with_weights
from input_pipeline import Dataset, Schema, UserError, Vocabulary
from input_pipeline.photos.examples import with_encoder_copy
from input_pipeline.text.facts import Facts

_MOST_CUES = 1024


class Work(NamedTuple):
    """For `fit`'s forecast: billions of operations, at the speed of the fastest matrix product."""

    photo: float = 44.0  # to encode it
    image: float = 0.0  # in a step, whatever its captions, with its share of validation
    caption: float = 0.27  # in an XE step
    sample: float = 0.25  # in an RL step
    side: int = 224  # the pixels that the host scales a photo to


@dataclasses.dataclass(frozen=True)
class Family:
    """A kind of model, with all that is needed to configure and train it.

    Attributes:
      name: Stored with each run, and checked when the run is loaded.
      defaults: Gives the full config.
      build_model: Gives a model with new weights, sized for a dataset.
      objective: Gives the cross-entropy objective.
      inputs: Gives the inputs that the model reads ("features", "boxes", "labels", "relations",
        "scenes", "concepts", or one that `Dataset.attach` added), each with the setting that does
        without it, or "".
      explain: Gives what `explain` shows of the model's insides. Without it, the page has the
        captions, their scores and each word's probability.
      reward: What RL raises, in place of CIDEr-D. `reward(captions, references)` is plain Python,
        and gives a number for each string. `reward(captions, batch)` is traced, and maps word ids
        [B, C, T] to [B, C]. See docs/extending.md.
      recipes: Functions that give a config, by the names that `--config` then takes.
      program: The command that messages and the model card name. `main` fills it in.
      encoder: For a model that can read the features of only one kind of encoder, `fit`'s default.
      vocabulary: Gives the tokens that the model reads and writes, such as `Subwords`. By default
        they are the dataset's words.
      work: What its recipes cost.
      cues: From the config, the schema, an image's facts and the user's prompt or None, to the ids
        that the model finds in `batch.extras["cues"]`.
    """

    name: str
    defaults: Callable[[], ConfigDict]
    build_model: Callable[[ConfigDict, Schema, nnx.Rngs], CaptionModel]
    objective: Callable[[ConfigDict], Objective]
    inputs: Callable[[ConfigDict, Schema], Mapping[str, str]]
    explain: Callable[[Study], Findings] | None = None
    reward: Callable[..., Any] | None = None
    recipes: Mapping[str, Callable[[], ConfigDict]] = dataclasses.field(
        default_factory=dict, hash=False
    )
    program: str = dataclasses.field(default="", compare=False)
    encoder: str = ""
    vocabulary: Callable[[Schema], Vocabulary] = operator.attrgetter("vocabulary")
    work: Work = dataclasses.field(default_factory=Work)
    cues: Callable[[ConfigDict, Schema, Facts, str | None], Sequence[int]] = word_cues

    def outline(self, config: ConfigDict, schema: Schema) -> CaptionModel:
        """The model with shapes in place of its weights, which costs nothing to build."""
        return nnx.eval_shape(lambda: self._build(config, schema, _OneKey.rngs()))

    def new_model(self, config: ConfigDict, schema: Schema) -> CaptionModel:
        """With new weights from the config's seed, and with its frozen ones."""
        model = self._build(config, schema, nnx.Rngs(config.seed))
        if not frozen_of(model):
            return model
        # Its blanks go first, or a device would hold the frozen weights twice.
        model = with_weights(self.outline(config, schema), weights_of(model))
        return with_weights(model, weights_of(model) | jax.device_put(dict(model.read_frozen())))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """An installed family is pickled by name, since its functions need not have names."""
        if installed_family(self.name) is self:
            return installed_family, (self.name,)
        return super().__reduce_ex__(protocol)

    def with_copy(self, schema: Schema, copy: str | None) -> Schema:
        """`schema`, but that a model which is read from its encoder finds that in `copy`."""
        return with_encoder_copy(schema, copy) if self.encoder and copy else schema

    def cues_for(
        self, config: ConfigDict, schema: Schema, facts: Sequence[Facts], prompt: str | None
    ) -> list[Sequence[int]]:
        """For each image; or an empty list, where there is nothing to tell."""
        if not (schema.facts or any(facts) or prompt is not None):
            return []
        cues = [self.cues(config, schema, its, prompt) for its in facts]
        if (longest := max(map(len, cues), default=0)) > _MOST_CUES:
            raise UserError(
                f"An image's facts and prompt take {longest:,} tokens, past the limit of "
                f"{_MOST_CUES:,}. Shorten them."
            )
        return cues

    def spelled(self, dataset: Dataset) -> Dataset:
        """With its captions in the model's tokens."""
        return dataset.spelled_in(self.vocabulary(dataset.schema))

    def _build(self, config: ConfigDict, schema: Schema, rngs: nnx.Rngs) -> CaptionModel:
        own = dataclasses.replace(schema, vocabulary=self.vocabulary(schema))
        return self.build_model(config, own, rngs)


class _OneKey(nnx.RngStream):
    """For shapes alone. Under a trace, each key that Flax counts takes longer than the last."""

    @classmethod
    def rngs(cls) -> nnx.Rngs:
        rngs = nnx.Rngs(0)
        rngs.default = cls(0, tag="default")  # type: ignore[attr-defined]
        return rngs

    def __call__(self) -> jax.Array:
        return self.key[...]


def get_config(recipe: str | os.PathLike[str] | None = None, *, family: Family) -> ConfigDict:
    """A locked config: a recipe by its name or path, or with no recipe the family's defaults."""
    return apply_recipe(family.defaults(), recipe, family.recipes)


def installed_family(name: str) -> Family | None:
    """The family of this name, if an installed package declares one."""
    entry = entry_point_of(name)
    return entry.load() if entry else None
