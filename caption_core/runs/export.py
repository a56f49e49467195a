"""An export holds one set of weights, what they need to caption, and a model card."""

import dataclasses
import json
import pathlib
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from caption_core.config import settings
from caption_core.family import Family
from caption_core.runs import card_facts, config_file, ngrams
from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.model_card import model_card
from caption_core.runs.stored_captions import Decoding
from input_pipeline import Schema, UserError
from input_pipeline.data import exports
from input_pipeline.data.remote import is_url
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import log
from input_pipeline.outputs import new_folder
from input_pipeline.photos.extractor import first_object, is_recipe
from input_pipeline.relations.classifier import is_learned


def export(
    run: RunFolder, out: str, stage: str | None, family: Family, decode: Mapping[str, Any] = {}
) -> Best:
    """`decode` changes those settings. Returns the weights that it chose."""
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
        settings.assign(config, {f"decode.{key}": value for key, value in decode.items()})
        schema, decoding = _needed(stored.schema, inputs), Decoding.of_run(config, best.stage)
        if not (facts := card_facts.facts_of(run, best, decoding)):
            log.warning(
                "The model card has no scores, as these weights have none with this decoding. "
                "For them, run evaluate with the same flags, and export again."
            )

        document = config_file.document_of(family, config, stored.fingerprint, stored.synthetic)
        document["weights"] = {"stage": best.stage, "step": best.step, "score": best.score}
        documents = {"config.json": document, "schema.json": schema.document()}
        documents |= {card_facts.FILE: facts} if facts else {}
        files = {name: (json.dumps(d, indent=1) + "\n").encode() for name, d in documents.items()}
        if config.decode.consensus:
            files[ngrams.NAME] = ngrams.of_known_words(run, schema.vocabulary)
        exports.pack(folder, best.weights, files | _assets(run, schema))
        card = model_card(family, stored, best, decoding, facts)
        (folder / "README.md").write_text(card, encoding="utf-8")
    return best


def _without_folders(command: str) -> str:
    return " ".join(pathlib.PurePath(word).name for word in shlex.split(command, posix=False))


def _needed(schema: Schema, inputs: Collection[str]) -> Schema:
    """Less the inputs that the model does not read, whose names may come from any split."""
    schema = schema.for_export()
    sources, fields = schema.sources, {"features", "boxes", *inputs}
    relation_model = "relations" in inputs and is_learned(sources["relations"])
    if relation_model or is_recipe(sources.get("labels")):  # extract's, or words that it knows
        fields.add("labels")
    if first_object(sources.get("labels")):  # the concepts name a new photo's objects
        fields.add("concepts")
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
