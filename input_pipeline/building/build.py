"""Turns captions and features, from any reader, into a stored dataset."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline import concepts
from input_pipeline.building import facts, words
from input_pipeline.building.learnt_inputs import LearntInputs
from input_pipeline.building.near_copies import kept_together, with_same_captions
from input_pipeline.building.options import DEFAULTS, CaptionOptions
from input_pipeline.building.regions import write_regions
from input_pipeline.building.same_schema import Original
from input_pipeline.building.splits import NO_HISTORY, History, settle_splits
from input_pipeline.building.words import Tokens
from input_pipeline.data import store
from input_pipeline.data.dataset import Dataset
from input_pipeline.data.schema import ASSETS_FOLDER, Schema
from input_pipeline.errors import UserError
from input_pipeline.familiarity import Familiarity
from input_pipeline.json_files import write_json, write_whole
from input_pipeline.photos.extractor import starts_with_whole
from input_pipeline.readers.image_names import identity
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ReadingReport
from input_pipeline.relations import spatial
from input_pipeline.relations.classifier import RelationClassifier
from input_pipeline.text.facts import NO_FACTS
from input_pipeline.text.vocabulary import Vocabulary


def build_dataset(destination: Path, *arguments: Any, **more: Any) -> Dataset:
    """`write_dataset`, into a new folder."""
    with store.new_dataset(destination) as writer:
        write_dataset(writer, *arguments, **more)
    return Dataset(destination)


def write_dataset(
    writer: store.ArrayWriter,
    images: Sequence[CaptionedImage],
    features: FeatureStream,
    options: CaptionOptions = DEFAULTS,
    report: ReadingReport | None = None,
    relation_model: RelationClassifier | None = None,
    like: Original | None = None,
    history: History = NO_HISTORY,
    synthetic: bool = False,
) -> None:
    """Write the `images` that `features` holds, which it must hold once at most.

    Those whose split is "" get one by `settle_splits`.
    """
    report, assets = report or options.new_report(), writer.folder / ASSETS_FOLDER
    # One order, whatever order the files were in and however they spell the names.
    images = sorted(images, key=lambda i: (identity(i.file_name), i.file_name, str(i.id)))
    tokenizer, tokens, stopwords, nouns = words.read_words(images, options, like, report)

    if like and not relation_model and "relations" not in features.sources:
        relation_model = like.relation_model
    features = _with_relations(features, relation_model)
    features = like.conform(features) if like else features
    assets.mkdir()
    for name, asset in features.assets.items():
        write_whole(assets / name, asset)
    if relation_model:
        relation_model.save(assets)
    width = like.schema.feature_size if like else None
    regions = write_regions(writer, images, features, width, report)
    images, tokens = [images[n] for n in regions.rows], [tokens[n] for n in regions.rows]
    sources, names = dict(features.sources), dict(features.names)
    if relation_model:
        relation_model.tell_of_unknown(regions.arrays.get("labels"), names.get("labels", ()))

    # Generated captions repeat by chance.
    twins = regions.twins if synthetic else with_same_captions(regions.twins, tokens)
    writer.append("twins", twins.astype(np.int32))
    splits = settle_splits(images, kept_together(regions.twins, twins), options, report, history)
    training = (np.array(splits) == "train") & [bool(image.captions) for image in images]

    rows = np.flatnonzero(training)
    columns = like.schema.facts if like else NO_FACTS
    if options.facts and not like:
        columns = facts.columns_of([images[row] for row in rows], options.facts, report)
    if columns:
        marked = [facts.marked(image, columns) for image in images]
        tokens = [words.tokenize(image, tokenizer, ReadingReport()) for image in marked]
        write_json(writer.folder / store.FACTS, [dict(image.facts) for image in images])

    inputs = LearntInputs(writer.folder, regions, sources, names)
    if like and like.schema.vocabulary.word_count:  # a language model's export has no words
        vocabulary = like.schema.vocabulary.extended(words.words_of(tokens))
        if like.classifier:
            inputs.apply(like.classifier, like.schema.names["concepts"], {})
    else:
        vocabulary = words.build_vocabulary(tokens, training, options, tokenizer, report)
        allowed = nouns or concepts.content_words(vocabulary, stopwords)
        report.choices += inputs.learn(rows, [tokens[row] for row in rows], allowed, bool(nouns))
    held_out = regions.wholes[np.array(splits) == "val"]
    of_whole = starts_with_whole(sources["features"])
    if familiarity := Familiarity.fit(regions.wholes[training], held_out, of_whole):
        familiarity.save(writer.folder)

    _write_tokens(writer, tokens, vocabulary)
    for name, array in regions.arrays.items():
        writer.append(name, array)
    width = regions.pooled.shape[1]
    Schema(vocabulary, width, sources, names, features.scale, columns).save(writer.folder)
    index = {
        "ids": [image.id for image in images],
        "file_names": [image.file_name for image in images],
        "splits": splits,
        "sizes": regions.sizes,
    }
    write_json(writer.folder / "images.json", index)
    write_json(writer.folder / "captions.json", [image.captions for image in images])
    write_json(writer.folder / store.REPORT, vars(report), indent=1)
    content = [splits, tokens, vocabulary.size, sources, names, regions.contents]
    if like:
        content.append(vocabulary.words)  # which no longer follow from the captions
    if columns:
        content += [columns.names, [image.facts for image in images]]
    fingerprint = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    writer.finish(fingerprint=fingerprint, synthetic=synthetic)


def _with_relations(features: FeatureStream, model: RelationClassifier | None) -> FeatureStream:
    """Says what is to give the relations, unless a file does: the `model`, or else the boxes."""
    if model and "boxes" not in features.sources:
        raise UserError(
            f"{features.where} has no boxes, which the relation model reads. Give --boxes."
        )
    if "relations" in features.sources or "boxes" not in features.sources:
        return features
    return features._replace(
        sources={**features.sources, "relations": model.source if model else spatial.SOURCE},
        names={**features.names, "relations": model.predicates if model else spatial.PREDICATES},
    )


def _spans(lengths: Sequence[int]) -> np.ndarray:
    stops = np.cumsum(lengths, dtype=np.int64)
    return np.stack([stops - np.asarray(lengths, np.int64), stops], axis=1)


def _write_tokens(writer: store.ArrayWriter, tokens: Tokens, vocabulary: Vocabulary) -> None:
    captions = [caption for of_image in tokens for caption in of_image]
    ids = (index for caption in captions for index in vocabulary.encode(caption))
    writer.append("tokens", np.fromiter(ids, np.int32))
    writer.append("token_spans", _spans([len(caption) for caption in captions]))
    writer.append("caption_spans", _spans([len(of_image) for of_image in tokens]))
