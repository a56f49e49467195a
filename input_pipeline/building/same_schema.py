"""Makes new data mean what an earlier dataset's numbers meant, so that its runs can read it."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from input_pipeline.building.options import CaptionOptions
from input_pipeline.concepts import ConceptClassifier
from input_pipeline.data.assets import Assets
from input_pipeline.data.schema import SCHEMA_FILE, Schema, same_source
from input_pipeline.errors import UserError
from input_pipeline.photos.clusters import Clusters
from input_pipeline.photos.extractor import first_object
from input_pipeline.readers.records import FeatureStream, ImageFeatures
from input_pipeline.relations import spatial
from input_pipeline.relations.classifier import RelationClassifier, is_learned

_FLAG_OF_INPUT = {
    "boxes": "features that have boxes, or --boxes",
    "labels": "features or --graphs that have labels",
    "relations": "--graphs",
    "scenes": "--scenes",
}


@dataclasses.dataclass(frozen=True)
class Original:
    """The dataset or run that --like names."""

    folder: Path
    schema: Schema
    classifier: ConceptClassifier | None
    relation_model: RelationClassifier | None
    scene_groups: Clusters | None

    @classmethod
    def load(cls, folder: Path) -> "Original":
        assets = Assets.of(folder)
        if SCHEMA_FILE not in assets:
            raise UserError(f"{folder} is not a dataset or a run. Give --like the folder of one.")
        schema = assets.schema()
        classifier = ConceptClassifier.load(assets) if "concepts" in schema.sources else None
        learned = is_learned(schema.sources.get("relations"))
        relation_model = RelationClassifier.load(assets) if learned else None
        scenes = schema.sources.get("scenes") or {}
        groups = Clusters.load(assets, scenes) if first_object(scenes) else None
        return cls(folder, schema, classifier, relation_model, groups)

    def checked(self, options: CaptionOptions) -> CaptionOptions:
        """With the original's facts, unless it is told to read fewer."""
        names = self.schema.facts.names
        if not set(options.facts) <= set(names):
            raise UserError(f"--like keeps the facts of {self.folder}. Leave out --facts.")
        tokenizer = self.schema.vocabulary.tokenizer
        own = {"tokens": tokenizer.kind, "sentence_ends": tokenizer.sentence_ends}
        for name in (*own, "min_count", "stopwords", "concepts"):
            if getattr(options, name) not in (None, own.get(name)):
                raise UserError(
                    f"--like keeps the tokens, words and concepts of {self.folder}. "
                    f"Leave out --{name.replace('_', '-')}."
                )
        return dataclasses.replace(options, facts=options.facts or names)

    def conform(self, features: FeatureStream) -> FeatureStream:
        """Refuse inputs from another source, and number the rest as the original does."""
        features, sources = self._regrouped(features), self.schema.sources
        for field, source in sources.items():
            own = features.sources.get(field, source)
            is_absent = field not in ("concepts", *self.schema.extras, *features.sources)
            if is_absent or own == spatial.SOURCE != source:
                raise UserError(
                    f"{self.folder} has {field}, and the new data has none. "
                    f"Give {_FLAG_OF_INPUT[field]}, as for the original."
                )
            if not same_source(own, source):
                raise UserError(
                    f"{self.folder} has {field} from {source or 'an unnamed source'}, and the new "
                    f"data from {own or 'an unnamed source'}. Make both the same way."
                )
        names = {field: self.schema.names.get(field, own) for field, own in features.names.items()}
        if sorted(names.get("scenes", ())) != sorted(features.names.get("scenes", ())):
            raise UserError(f"{self.folder} has other scene names. Use the same scene classifier.")
        return features._replace(entries=self._renumbered(features, names), names=names)

    def _regrouped(self, features: FeatureStream) -> FeatureStream:
        """Where the original's scenes are groups of its photos, these photos are to join them."""
        groups, schema = self.scene_groups, self.schema
        if not groups or not same_source(features.sources["features"], schema.sources["features"]):
            return features
        return features._replace(
            entries=(
                entry._replace(example=dataclasses.replace(entry.example, scenes=None))
                for entry in features.entries
            ),
            sources={**features.sources, "scenes": schema.sources["scenes"]},
            names={**features.names, "scenes": schema.names["scenes"]},
            assets={**features.assets, **groups.assets},
        )

    def _renumbered(
        self, features: FeatureStream, names: Mapping[str, tuple[str, ...]]
    ) -> Iterator[ImageFeatures]:
        tables = {
            field: _numbers(own, names[field])
            for field, own in features.names.items()
            if own != names[field]
        }

        def renumber(field: str, old: np.ndarray, entry: ImageFeatures) -> np.ndarray:
            new = tables[field][old]
            if (new < 0).any():
                name = features.names[field][old[new < 0][0]]
                raise UserError(
                    f"{entry.image}: {self.folder} has no {name!r} among its {field}. "
                    "Use only the names that it has, or leave out --like."
                )
            return new

        for entry in features.entries:
            example, changed = entry.example, {}
            if "labels" in tables:
                changed["labels"] = renumber("labels", example.labels, entry)
            if "relations" in tables:
                changed["relations"] = example.relations.copy()
                changed["relations"][:, 1] = renumber("relations", example.relations[:, 1], entry)
            if "scenes" in tables:
                changed["scenes"] = example.scenes[tables["scenes"].argsort()]
            yield entry._replace(example=dataclasses.replace(example, **changed))  # type: ignore[arg-type]


def _numbers(names: Sequence[str], original: Sequence[str]) -> np.ndarray:
    number_of = {name: number for number, name in enumerate(original)}
    return np.array([number_of.get(name, -1) for name in names], np.int32)
