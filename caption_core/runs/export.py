"""An export holds one set of weights, what they need to caption, and a model card."""

import dataclasses
import json
import pathlib
import shlex
from collections.abc import Collection
from typing import Any

from caption_core.config import settings
from caption_core.family import Family
from caption_core.runs import config_file, ngrams
from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.model_card import model_card, scores_section
from caption_core.scoring.measuring import KEYS
from input_pipeline import Schema, UserError
from input_pipeline.data import exports
from input_pipeline.data.remote import is_url
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import log
from input_pipeline.json_files import read_json
from input_pipeline.outputs import new_folder
from input_pipeline.photos.extractor import is_recipe
from input_pipeline.relations.classifier import is_learned

_SCORES = "scores.json"
_FACTS = ("stage", "step", "images_scored", "beam_size")


def export(run: RunFolder, out: str, stage: str | None, family: Family) -> Best:
    """Returns the weights that it chose."""
    if is_url(out):
        raise UserError("An export is written to a local folder. Give one, and upload it then.")
    with new_folder(out) as folder:
        stored, best = run.read(family), Checkpoints(run).best(stage)
        run.outline_for(family, stored, best.weights)
        config, inputs = stored.config, family.inputs(stored.config, stored.schema)
        # Paths on this machine mean nothing on another, and are nobody else's business.
        config.init_from = ""
        config.data.path = config.data.path if config.data.path == settings.TOY_WORLD else ""
        program = run.document().get("program", "")
        family = dataclasses.replace(family, program=_without_folders(family.program or program))
        stored = stored._replace(schema=_needed(stored.schema, inputs))
        scores = _scores_of(run, best)

        document = config_file.document_of(family, config, stored.fingerprint, stored.synthetic)
        document["weights"] = {"stage": best.stage, "step": best.step, "score": best.score}
        documents = {"config.json": document, "schema.json": stored.schema.document()}
        documents |= {_SCORES: scores} if scores else {}
        files = {name: (json.dumps(d, indent=1) + "\n").encode() for name, d in documents.items()}
        if config.decode.consensus:
            files[ngrams.NAME] = ngrams.of_known_words(run, stored.schema.vocabulary)
        exports.pack(folder, best.weights, files | _assets(run, stored.schema))
        card = model_card(family, stored, best, scores)
        (folder / "README.md").write_text(card, encoding="utf-8")
    return best


def _without_folders(command: str) -> str:
    return " ".join(pathlib.PurePath(word).name for word in shlex.split(command, posix=False))


def _needed(schema: Schema, inputs: Collection[str]) -> Schema:
    """Less the inputs that the model does not read, whose names may come from any split."""
    schema = schema.for_export()
    sources, fields = schema.sources, {"features", "boxes", *inputs}
    relation_model = "relations" in inputs and is_learned(sources["relations"])
    if relation_model or is_recipe(sources.get("labels")):  # extract's are nobody's own words
        fields.add("labels")
    return dataclasses.replace(
        schema,
        sources={field: source for field, source in sources.items() if field in fields},
        names={field: names for field, names in schema.names.items() if field in fields},
    )


def _assets(run: RunFolder, schema: Schema) -> dict[str, bytes]:
    """Listed one by one, so that no other file of the run is shared by accident."""
    folder, sources = run.contents / ASSETS_FOLDER, schema.sources
    names = [name for name in ("familiarity.npz", "habits.json") if (folder / name).exists()]
    names += ["concepts.npz"] * ("concepts" in sources)
    names += ["relations.json", "relations.npz"] * is_learned(sources.get("relations"))
    recipes = [source for source in sources.values() if is_recipe(source)]
    names += [f"clusters-{recipe['clusters']}.npz" for recipe in recipes if "clusters" in recipe]
    return {name: (folder / name).read_bytes() for name in names}


def _scores_of(run: RunFolder, best: Best) -> dict[str, Any] | None:
    """What `evaluate` saved, if that is of these weights and whole."""
    path = run.path / "eval/val_scores.json"
    path = path if path.exists() else run.contents / ASSETS_FOLDER / _SCORES
    if not path.exists():
        return None
    try:
        found = read_json(path)
        scores = {key: found[key] for key in (*KEYS, "signature") if key in found}
        scores["settings"] = {key: found["settings"][key] for key in _FACTS}
        if [scores["settings"][key] for key in ("stage", "step")] != [best.stage, best.step]:
            return None
        scores_section(best, scores)
    except (UserError, OSError, LookupError, TypeError, ValueError):
        log.warning(
            f"warning: {path} is damaged, so the model card has only the greedy CIDEr-D. For all "
            "the scores, run evaluate and export again."
        )
        return None
    return scores
