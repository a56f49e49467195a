"""An export holds one set of weights, what they need to caption, and a model card."""

import copy
import dataclasses
import hashlib
import json
import pathlib
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from caption_core.config import settings
from caption_core.runs import card_facts, config_file, habits, ngrams
from caption_core.runs.model_card import model_card
from caption_core.runs.stored_captions import Decoding
from caption_core.runs.stored_model import StoredModel
from caption_core.runs.upgrade import may_be_private
from caption_core.writing import confidence
from input_pipeline import Dataset, Schema, UserError, Vocabulary
from input_pipeline.data.assets import EXPORT_ARRAYS, EXPORT_CHECKSUMS, Arrays, Assets
from input_pipeline.data.remote import is_url
from input_pipeline.data.schema import SCHEMA_FILE
from input_pipeline.errors import log
from input_pipeline.json_files import write_json
from input_pipeline.outputs import new_folder
from input_pipeline.photos.extractor import first_object, is_extracted
from input_pipeline.relations.classifier import is_learned


def export(
    model: StoredModel,
    out: str,
    decode: Mapping[str, Any] = {},
    *,
    data: str | None = None,
    licence: str | None = None,
) -> None:
    """`decode` changes those settings. `data` is a copy of the dataset that it trained on."""
    if licence is not None and not re.fullmatch(r"[a-z][a-z0-9._-]*", licence := licence.lower()):
        raise UserError(
            f"{licence!r} is no licence's identifier. Give one such as mit or cc-by-4.0, from "
            "https://huggingface.co/docs/hub/repositories-licenses."
        )
    if is_url(out):
        raise UserError("An export is written to a local folder. Give one, and upload it then.")
    config = copy.deepcopy(model.config)
    settings.assign(config, {f"decode.{key}": value for key, value in decode.items()})
    # Paths on this machine mean nothing on another, and are nobody else's business.
    config.init_from = ""
    config.data.path = config.data.path if config.data.path == settings.TOY_WORLD else ""
    program = model.family.program or (model.folder.document()["program"] if model.folder else "")
    family = dataclasses.replace(model.family, program=_without_folders(program))
    model, best = dataclasses.replace(model, family=family, config=config), model.best

    with new_folder(out) as folder:
        phrases, is_whole = _phrases(model, data)
        decoding, facts = Decoding.of_run(config, best.stage), None
        if not is_whole:
            log.warning(
                f"{model} is from an earlier release, and without its dataset one photo's phrases "
                "cannot be told from common ones. So all are left out: the export's punctuation "
                "and some of its words may differ, and its card has no scores. To keep the common "
                "phrases, export again with --data DATASET."
            )
        elif not (facts := card_facts.facts_of(model, decoding)):
            log.warning(
                "The model card has no scores, as these weights have none with this decoding. "
                "For them, run evaluate with the same flags, and export again."
            )
        document = config_file.document_of(family, config, model.fingerprint, model.synthetic)
        document["weights"] = {"stage": best.stage, "step": best.step, "score": best.score}
        schema = _needed(model.schema, model.inputs, model.vocabulary)
        files = {config_file.NAME: document, SCHEMA_FILE: schema.document()}
        files |= {card_facts.FILE: facts} if facts else {}
        pack(folder, best.weights, files | phrases | _assets(model.assets, schema))
        card = model_card(model, decoding, facts, licence)
        (folder / "README.md").write_text(card, encoding="utf-8")


def pack(folder: pathlib.Path, weights: Arrays, files: Mapping[str, Any]) -> None:
    """Write what `read_export` reads. Each of `files` is a JSON document, or an .npz's arrays."""
    arrays, contents = dict(weights), {}
    for name, content in files.items():
        if name.endswith(".npz"):
            arrays |= {f"{name}/{key}": array for key, array in content.items()}
        else:
            contents[name] = (json.dumps(content, indent=1) + "\n").encode()
    # safetensors takes an array's memory as it lies, whatever its strides.
    in_order = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    contents[EXPORT_ARRAYS] = safetensors.numpy.save(in_order)
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    checksums = {name: hashlib.sha256(contents[name]).hexdigest() for name in sorted(contents)}
    write_json(folder / EXPORT_CHECKSUMS, checksums, indent=1)


def _without_folders(command: str) -> str:
    return " ".join(pathlib.PurePath(word).name for word in shlex.split(command, posix=False))


def _phrases(model: StoredModel, data: str | None) -> tuple[dict[str, Any], bool]:
    """The files that hold runs of words, and whether they still have all the common ones."""
    config, assets = model.config, model.assets
    manner = habits.read_habits(assets, config, model.vocabulary)
    counts = ngrams.read_ngrams(assets) if config.decode.consensus else {}
    used = {habits.NAME: manner.document(), ngrams.NAME: counts}
    private = [name for name in used if used[name] and may_be_private(assets, name)]
    dataset = _dataset(model, data) if private else None
    if habits.NAME in private:
        manner = habits.Habits.learn(config, dataset) if dataset else manner.without_phrases()
    if ngrams.NAME in private:
        counts = ngrams.learn_ngrams(dataset) if dataset else ngrams.without_phrases(counts)
    files = {ngrams.NAME: ngrams.to_store(counts, model.vocabulary)} if counts else {}
    if document := manner.document():
        files[habits.NAME] = document
    return files, bool(dataset) or not private


def _dataset(model: StoredModel, data: str | None) -> Dataset | None:
    """The one that it trained on, if it can be found."""
    if not data:
        return model.folder.own_dataset() if model.folder and not model.folder.export else None
    if (dataset := Dataset(data)).fingerprint != model.fingerprint:
        raise UserError(f"{model} did not train on {data}. Give its own dataset, or no --data.")
    return dataset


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
        vocabulary=schema.vocabulary if vocabulary.whole_words else no_words,
        sources={field: source for field, source in sources.items() if field in fields},
        names=names,
    )


def _assets(assets: Assets, schema: Schema) -> dict[str, Any]:
    """Listed one by one, so that no other file of the run is shared by accident."""
    sources = schema.sources
    names = [name for name in ("familiarity.npz", confidence.NAME) if name in assets]
    names += ["concepts.npz"] * ("concepts" in sources)
    names += ["relations.json", "relations.npz"] * is_learned(sources.get("relations"))
    recipes = [source for source in sources.values() if is_extracted(source)]
    names += [f"clusters-{recipe['clusters']}.npz" for recipe in recipes if "clusters" in recipe]
    return {n: assets.arrays(n) if n.endswith(".npz") else assets.document(n) for n in names}
