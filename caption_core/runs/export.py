"""An export holds one set of weights, what they need to caption, and a model card."""

import contextlib
import dataclasses
import json
import pathlib
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from caption_core.config import settings
from caption_core.family import Family
from caption_core.runs import card_facts, config_file, habits, ngrams
from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.folder import RunFolder, Stored
from caption_core.runs.model_card import model_card
from caption_core.runs.stored_captions import Decoding
from input_pipeline import Dataset, Schema, Subwords, UserError, Vocabulary
from input_pipeline.data import exports
from input_pipeline.data.remote import is_url
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import log
from input_pipeline.outputs import new_folder
from input_pipeline.photos.examples import with_encoder_copy
from input_pipeline.photos.extractor import first_object, is_extracted
from input_pipeline.relations.classifier import is_learned


def export(
    run: RunFolder,
    out: str,
    stage: str | None,
    family: Family,
    decode: Mapping[str, Any] = {},
    *,
    data: str | None = None,
    encoder: str | None = None,
    licence: str | None = None,
) -> Best:
    """Returns the weights that it chose.

    `decode` changes those settings. `data` and `encoder` are copies of the run's.
    """
    if licence is not None and not re.fullmatch(r"[a-z][a-z0-9._-]*", licence := licence.lower()):
        raise UserError(
            f"{licence!r} is no licence's identifier. Give one such as mit or cc-by-4.0, from "
            "https://huggingface.co/docs/hub/repositories-licenses."
        )
    if is_url(out):
        raise UserError("An export is written to a local folder. Give one, and upload it then.")
    with new_folder(out) as folder:
        stored, best = run.read(family), Checkpoints(run).best(stage)
        here = stored.schema
        if family.encoder and encoder:  # the model is read from it
            here = with_encoder_copy(here, encoder)
        run.outline_for(family, stored._replace(schema=here), best.weights)
        config, vocabulary = stored.config, family.vocabulary(here)
        settings.assign(config, {f"decode.{key}": value for key, value in decode.items()})
        phrases, is_whole = _phrases(run, stored, vocabulary, data)
        # Paths on this machine mean nothing on another, and are nobody else's business.
        config.init_from = ""
        config.data.path = config.data.path if config.data.path == settings.TOY_WORLD else ""
        program = run.document().get("program", "")
        family = dataclasses.replace(family, program=_without_folders(family.program or program))
        schema = _needed(stored.schema, family.inputs(config, here), vocabulary)
        decoding, facts = Decoding.of_run(config, best.stage), None
        if not is_whole:
            log.warning(
                f"{run} is from an earlier release, and without its dataset one photo's phrases "
                "cannot be told from common ones. So all are left out: the export's punctuation "
                "and some of its words may differ, and its card has no scores. To keep the common "
                "phrases, export again with --data DATASET."
            )
        elif not (facts := card_facts.facts_of(run, best, decoding)):
            log.warning(
                "The model card has no scores, as these weights have none with this decoding. "
                "For them, run evaluate with the same flags, and export again."
            )

        document = config_file.document_of(family, config, stored.fingerprint, stored.synthetic)
        document["weights"] = {"stage": best.stage, "step": best.step, "score": best.score}
        documents = {"config.json": document, "schema.json": schema.document()}
        documents |= {card_facts.FILE: facts} if facts else {}
        files = {name: (json.dumps(d, indent=1) + "\n").encode() for name, d in documents.items()}
        exports.pack(folder, best.weights, files | phrases | _assets(run, schema))
        card = model_card(family, stored, vocabulary, best, decoding, facts, licence)
        (folder / "README.md").write_text(card, encoding="utf-8")
    return best


def _without_folders(command: str) -> str:
    return " ".join(pathlib.PurePath(word).name for word in shlex.split(command, posix=False))


def _phrases(
    run: RunFolder, stored: Stored, vocabulary: Vocabulary, data: str | None
) -> tuple[dict[str, bytes], bool]:
    """The files that hold runs of words, and whether they still have all the common ones."""
    config = stored.config
    manner = habits.read_habits(run, config, vocabulary)
    counts = ngrams.Ngrams.of_run(run) if config.decode.consensus else None
    is_old = not all(part.shareable for part in (manner, counts) if part)
    dataset = _dataset(run, stored, data) if is_old else None
    if not manner.shareable:
        manner = habits.Habits.learn(config, dataset) if dataset else manner.without_phrases()
    if counts and not counts.shareable:
        counts = ngrams.Ngrams.learn(dataset) if dataset else counts.without_phrases()
    files = {ngrams.NAME: counts.content(vocabulary)} if counts else {}
    if document := manner.document():
        files[habits.NAME] = json.dumps(document).encode()
    return files, bool(dataset) or not is_old


def _dataset(run: RunFolder, stored: Stored, data: str | None) -> Dataset | None:
    """The one that the run trained on, if it can be found."""
    dataset = Dataset(data) if data else None
    if dataset is None and not exports.is_export(run.path):
        with contextlib.suppress(UserError, OSError):
            dataset = run.open_dataset(stored.config.data.path)
    if dataset is not None and dataset.fingerprint == stored.fingerprint:
        return dataset
    if data:
        raise UserError(f"{run} did not train on {data}. Give its own dataset, or no --data.")
    return None


def _needed(schema: Schema, inputs: Collection[str], vocabulary: Vocabulary) -> Schema:
    """Less the inputs that the model does not read, whose names may come from any split."""
    schema = schema.for_export()
    sources, fields = schema.sources, {"features", "boxes", *inputs}
    relation_model = "relations" in inputs and is_learned(sources["relations"])
    if relation_model or is_extracted(sources.get("labels")):  # extract's, or words that it knows
        fields.add("labels")
    if first_object(sources.get("labels")):  # the concepts name a new photo's objects
        fields.add("concepts")
    names = {field: names for field, names in schema.names.items() if field in fields}
    if "scenes" in names and first_object(sources["scenes"]) and "clusters" in sources["scenes"]:
        # A group is named by a few of its captions' words, which may all be one photo's.
        names["scenes"] = tuple(f"{x.split()[0]} {n}" for n, x in enumerate(names["scenes"], 1))
    no_words = Vocabulary.build([], [], 1, vocabulary.tokenizer)
    return dataclasses.replace(
        schema,
        vocabulary=no_words if isinstance(vocabulary, Subwords) else schema.vocabulary,
        sources={field: source for field, source in sources.items() if field in fields},
        names=names,
    )


def _assets(run: RunFolder, schema: Schema) -> dict[str, bytes]:
    """Listed one by one, so that no other file of the run is shared by accident."""
    folder, sources = run.contents / ASSETS_FOLDER, schema.sources
    names = ["familiarity.npz"] * (folder / "familiarity.npz").exists()
    names += ["concepts.npz"] * ("concepts" in sources)
    names += ["relations.json", "relations.npz"] * is_learned(sources.get("relations"))
    recipes = [source for source in sources.values() if is_extracted(source)]
    names += [f"clusters-{recipe['clusters']}.npz" for recipe in recipes if "clusters" in recipe]
    return {name: (folder / name).read_bytes() for name in names}
