"""All that captioning needs, whether it comes from a run, an export or a pretrained family."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from caption_core.config.recipe_files import recipe_names
from caption_core.family import Family, get_config
from caption_core.modeling.model import CaptionModel, weights_of
from caption_core.runs import config_file, fit_folder
from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.folder import RunFolder, fetched
from caption_core.writing import confidence
from caption_core.writing.confidence import Calibration
from input_pipeline import Dataset, Schema, UserError, Vocabulary
from input_pipeline.data.assets import Assets
from input_pipeline.photos.examples import blank_schema, with_encoder_copy
from input_pipeline.photos.options import PhotoOptions


@dataclasses.dataclass(frozen=True)
class StoredModel:
    """
    Attributes:
      best: The trained weights, and the stage and step that they come from.
      fingerprint, synthetic: Of the dataset that it trained on, and whether that is generated.
      folder: The run or export that it was read from. A published model has none.
      copies: Folders that stand in for its pretrained "encoder" and "detector".
    """

    family: Family
    config: ConfigDict
    schema: Schema
    assets: Assets
    best: Best
    fingerprint: str = ""
    synthetic: bool = False
    folder: RunFolder | None = None
    copies: Mapping[str, str | None] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(
        cls,
        run: RunFolder,
        family: Family,
        stage: str | None = None,
        *,
        best: Best | None = None,
        copies: Mapping[str, str | None] | None = None,
    ) -> "StoredModel":
        """A run or an export, with the best weights of `stage` or of either, or else `best`."""
        config, assets, document = run.config(family), run.assets(), run.document()
        best = best or Checkpoints(run).best(stage)
        data = document["dataset_fingerprint"], document["synthetic_data"]
        return cls(family, config, assets.schema(), assets, best, *data, run, copies or {})

    @classmethod
    def published(
        cls, family: Family, encoder: str | None = None, like: Schema | None = None
    ) -> "StoredModel":
        """A pretrained family, untuned, for the features of `like` or else those of `encoder`."""
        if (recipe := f"{family.name}_untrained") not in [*family.recipes, *recipe_names()]:
            raise UserError(f"{family.name} has no weights until it is trained. Give a --workdir.")
        config = get_config(recipe, family=family)
        if like:
            schema = with_encoder_copy(like, encoder) if encoder else like
        else:
            schema = blank_schema(PhotoOptions(encoder or family.encoder).new_extractor(False))
        weights: Any = weights_of(family.outline(config, schema))
        if weights:  # if all are frozen, none need be read yet
            weights = jax.device_get(weights_of(family.new_model(config, schema)))
        assets = Assets(f"The untrained {family.name}", dict[str, Any]().get)
        return cls(family, config, schema, assets, Best(weights, "xe", 0, 0.0))

    def __str__(self) -> str:
        return str(self.assets)

    @functools.cached_property
    def local_schema(self) -> Schema:
        return self.family.with_copy(self.schema, self.copies.get("encoder"))

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return self.family.vocabulary(self.local_schema)

    @property
    def inputs(self) -> Mapping[str, str]:
        return self.family.inputs(self.config, self.local_schema)

    @property
    def calibration(self) -> Calibration:
        """As fitted to these weights, or else the default."""
        fitted = self.assets.document(confidence.NAME) if confidence.NAME in self.assets else {}
        return Calibration(**fitted.get(self.weights_name, {}))

    @property
    def weights_name(self) -> str:
        return f"{self.best.stage}-{self.best.step}"

    def outline(self) -> CaptionModel:
        """The model that the config describes, once the weights are known to fit it."""
        file, schema = f"{self}/{config_file.NAME}", self.local_schema
        try:
            outline = self.family.outline(self.config, schema)
        except UserError as error:
            raise config_file.edited(file, error) from None
        wanted, found = (
            {name: f"shape {array.shape}" for name, array in arrays.items()}
            for arrays in (weights_of(outline), self.best.weights)
        )
        for name in sorted(wanted | found):
            if wanted.get(name) != found.get(name):
                raise config_file.edited(
                    file,
                    f"its model settings do not fit the run's weights. For {name} they give "
                    f"{wanted.get(name, 'no array')}, and the weights have "
                    f"{found.get(name, 'none')}.",
                )
        return outline

    def open_dataset(self, path: str | os.PathLike[str] | None = None) -> Dataset:
        """The one at `path`, or else at the config's `data.path`."""
        if self.folder:
            return self.folder.open_dataset(path or self.config.data.path)
        if not path:
            raise UserError(f"{self} has no dataset of its own.")
        return Dataset(path)


def open_model(
    workdir: str | os.PathLike[str] | None,
    family: Family,
    stage: str | None,
    copies: Mapping[str, str | None],
) -> StoredModel:
    """What a --workdir names: a run, an export, one on the Hub, or for None the published model."""
    if workdir is None:
        if stage == "rl":
            raise UserError("An untrained model has no weights from rl. Leave out --stage.")
        return StoredModel.published(family, copies["encoder"])
    run = fetched(workdir)
    fit_folder.tell_of_newer(run.path)
    copies = {kind: copy and str(Path(copy).expanduser()) for kind, copy in copies.items()}
    return StoredModel.read(run, family, stage, copies=copies)


def inputs_of_ensemble(members: Sequence[StoredModel]) -> dict[str, str]:
    """All that they read, once each is known to suit the first one's data and words."""
    first, inputs = members[0], dict[str, str]()
    for member in members:
        member.local_schema.check_same_source(first.local_schema, member.inputs, first)
        if member.vocabulary.known_words != first.vocabulary.known_words:
            raise UserError(
                f"{member} and {first} have different vocabularies. An ensemble needs runs "
                "trained on one dataset."
            )
        if member.schema.facts.names != first.schema.facts.names:
            raise UserError(f"{member} and {first} learnt with different facts. Leave one out.")
        inputs |= member.inputs
    return inputs
