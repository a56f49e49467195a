"""Turns captions and features, from any reader, into a stored dataset."""

import dataclasses
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from input_pipeline import concepts
from input_pipeline.building import words
from input_pipeline.building.learnt_inputs import Captions, Inputs
from input_pipeline.building.near_copies import Looks, kept_together, with_same_captions
from input_pipeline.building.options import DEFAULTS, CaptionOptions
from input_pipeline.building.same_schema import Original
from input_pipeline.building.splits import NO_HISTORY, History, settle_splits
from input_pipeline.building.words import Tokens
from input_pipeline.data import store
from input_pipeline.data.dataset import Dataset
from input_pipeline.data.features import digest
from input_pipeline.data.schema import ASSETS_FOLDER, Schema
from input_pipeline.errors import UserError
from input_pipeline.familiarity import Familiarity
from input_pipeline.json_files import write_json, write_whole
from input_pipeline.photos.extractor import starts_with_whole
from input_pipeline.photos.graphs import relations_of
from input_pipeline.readers.image_names import identity
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ReadingReport, Size
from input_pipeline.readers.validation import checked
from input_pipeline.relations import spatial
from input_pipeline.relations.classifier import RelationClassifier
from input_pipeline.text.vocabulary import Vocabulary


def build_dataset(
    destination: Path,
    images: Sequence[CaptionedImage],
    features: FeatureStream,
    options: CaptionOptions = DEFAULTS,
    *,
    relation_model: RelationClassifier | None = None,
    like: Original | None = None,
    report: ReadingReport | None = None,
    history: History = NO_HISTORY,
    synthetic: bool = False,
) -> Dataset:
    """`write_dataset`, into a new folder."""
    report = report or options.new_report()
    with store.new_dataset(destination) as writer:
        write_dataset(
            writer, images, features, options, report, relation_model, like, history, synthetic
        )
    return Dataset(destination)


def write_dataset(
    writer: store.ArrayWriter,
    images: Sequence[CaptionedImage],
    features: FeatureStream,
    options: CaptionOptions,
    report: ReadingReport,
    relation_model: RelationClassifier | None,
    like: Original | None,
    history: History = NO_HISTORY,
    synthetic: bool = False,
) -> None:
    """Write the `images` that `features` holds, which it must hold once at most.

    Those whose split is "" get one by `settle_splits`.
    """
    # One order, whatever order the files were in and however they spell the names.
    images = sorted(images, key=lambda i: (identity(i.file_name), i.file_name, str(i.id)))
    tokenizer, tokens, stopwords, nouns = words.read_words(images, options, like, report)
    if like and not relation_model and "relations" not in features.sources:
        relation_model = like.relation_model
    features = relation_model.annotate(features) if relation_model else features
    features = like.conform(features) if like else features

    width = like.schema.feature_size if like else None
    written = _write_regions(writer, images, features, width, report)
    images, tokens = [images[n] for n in written.rows], [tokens[n] for n in written.rows]
    # Generated captions repeat by chance.
    twins = written.twins if synthetic else with_same_captions(written.twins, tokens)
    writer.append("twins", twins.astype(np.int32))
    splits = settle_splits(images, kept_together(written.twins, twins), options, report, history)

    training = (np.array(splits) == "train") & [bool(image.captions) for image in images]
    sources, names = dict(features.sources), dict(features.names)
    if "boxes" in sources and "relations" not in sources:
        sources["relations"], names["relations"] = spatial.SOURCE, spatial.PREDICATES
    if relation_model:
        relation_model.save(writer.folder / ASSETS_FOLDER)
    inputs = Inputs(writer.folder, written.pooled, written.features, written.arrays, sources, names)
    if like and like.schema.vocabulary.word_count:  # a language model's export has no words
        vocabulary = like.schema.vocabulary.extended(words.words_of(tokens, [True] * len(tokens)))
        inputs.copy(like)
    else:
        vocabulary = words.build_vocabulary(tokens, training, options.min_count, tokenizer, report)
        allowed = nouns or concepts.content_words(vocabulary, stopwords)
        rows = np.flatnonzero(training)
        captions = Captions(rows, [tokens[row] for row in rows], allowed, bool(nouns))
        report.choices += inputs.learn(captions)
    _write_tokens(writer, tokens, vocabulary)
    for name, array in inputs.arrays.items():
        writer.append(name, array)

    Schema(vocabulary, written.pooled.shape[1], sources, names, features.scale).save(writer.folder)
    of_whole, photos = starts_with_whole(sources["features"]), written.pooled
    if of_whole:  # each a copy, which does not keep the other regions in memory
        photos = np.stack([written.features(n)[0].copy() for n in range(len(images))])
    held_out = photos[np.array(splits) == "val"]
    if familiarity := Familiarity.fit(photos[training], held_out, of_whole):
        familiarity.save(writer.folder)
    for name, asset in features.assets.items():
        write_whole(writer.folder / ASSETS_FOLDER / name, asset)

    index = {
        "ids": [image.id for image in images],
        "file_names": [image.file_name for image in images],
        "splits": splits,
        "sizes": written.sizes,
    }
    write_json(writer.folder / "images.json", index)
    write_json(writer.folder / "captions.json", [image.captions for image in images])
    write_json(writer.folder / store.REPORT, vars(report), indent=1)
    content = [splits, tokens, vocabulary.size, sources, names, written.contents]
    if like:
        content.append(vocabulary.words)  # which no longer follow from the captions
    fingerprint = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    writer.finish(fingerprint=fingerprint, synthetic=synthetic)


def _spans(lengths: Sequence[int]) -> np.ndarray:
    stops = np.cumsum(lengths, dtype=np.int64)
    return np.stack([stops - np.asarray(lengths, np.int64), stops], axis=1)


def _write_tokens(writer: store.ArrayWriter, tokens: Tokens, vocabulary: Vocabulary) -> None:
    captions = [caption for of_image in tokens for caption in of_image]
    ids = (index for caption in captions for index in vocabulary.encode(caption))
    writer.append("tokens", np.fromiter(ids, np.int32))
    writer.append("token_spans", _spans([len(caption) for caption in captions]))
    writer.append("caption_spans", _spans([len(of_image) for of_image in tokens]))


class _Written(NamedTuple):
    """What is remembered of each image once its regions are on disk."""

    rows: list[int]  # the images that had features
    pooled: np.ndarray
    features: Callable[[int], np.ndarray]  # reads an image's back
    arrays: dict[str, np.ndarray]  # those that are still to write
    sizes: list[Size | None]
    contents: list[str]  # a digest of all its arrays
    twins: np.ndarray


def _write_regions(
    writer: store.ArrayWriter,
    images: Sequence[CaptionedImage],
    features: FeatureStream,
    width: int | None,
    report: ReadingReport,
) -> _Written:
    """Features are stored in the order that they come in; spans say where each image's are."""
    row_of = {image.id: row for row, image in enumerate(images)}
    pooled = np.zeros((0, 0), np.float16)
    sizes: dict[int, Size | None] = {}
    contents: dict[int, str] = {}
    looks = Looks(features.sources["features"], len(images))
    arrays: dict[str, np.ndarray] = {
        "region_spans": np.zeros((len(images), 2), np.int64),
        "relation_spans": np.zeros((len(images), 2), np.int64),
        "feature_starts": np.zeros(len(images), np.int64),
        "digests": np.zeros(len(images), np.uint64),
        "sketches": looks.sketches,
    }
    if "scenes" in features.names:
        arrays["scenes"] = np.zeros((len(images), len(features.names["scenes"])), np.float32)
    regions, labels = 0, list[np.ndarray]()
    entries = tqdm(features.entries, "features", len(images), unit="image", disable=None)
    for image, example, size, start in entries:
        row = row_of[image.id]
        where = f"{features.where}, image {image.id} ({image.file_name})"
        example = checked(example, width, features.names, where)
        if not contents:
            width = example.features.shape[1]
            pooled = np.zeros((len(images), width), np.float16)
        if example.relations is None and example.boxes is not None:
            relations = relations_of(example.boxes, features.sources["boxes"])
            example = dataclasses.replace(example, relations=relations)

        if features.file is None:
            start, _ = writer.append("features", example.features)
        arrays["feature_starts"][row] = start
        arrays["region_spans"][row] = regions, regions + len(example.features)
        regions += len(example.features)
        if example.boxes is not None:
            writer.append("boxes", example.boxes)
        if example.labels is not None:
            labels.append(example.labels)
        if example.relations is not None:
            arrays["relation_spans"][row] = writer.append("relations", example.relations)
        if example.scenes is not None:
            arrays["scenes"][row] = example.scenes
        arrays["digests"][row] = digest(example.features)
        singles = example.features.astype(np.float32)
        looks.add(row, singles, example.boxes)
        pooled[row] = concepts.pool(singles)
        parts = (example.features, example.boxes, example.labels, example.relations, example.scenes)
        content = hashlib.sha256(b"".join(part.tobytes() for part in parts if part is not None))
        sizes[row], contents[row] = size, content.hexdigest()

    if features.file is not None:
        try:
            os.link(features.file, writer.folder / store.FEATURES)
        except OSError:  # another disk, or one without links
            shutil.copyfile(features.file, writer.folder / store.FEATURES)
    if not (rows := sorted(contents)):
        first = report.left_out.get("bad rows", ["It is empty."])[0]
        raise UserError(f"{features.where} has no row that can be used. {first}")
    arrays = {name: array[rows] for name, array in arrays.items()}
    arrays |= {"labels": np.concatenate(labels)} if labels else {}
    writer.flush()

    def read_back(row: int) -> np.ndarray:
        (first, last), start = arrays["region_spans"][row], arrays["feature_starts"][row]
        count, offset = (last - first) * pooled.shape[1], start * pooled[0].nbytes
        stored = np.fromfile(writer.folder / store.FEATURES, "<f2", count, offset=offset)
        return stored.reshape(last - first, -1)

    in_order = [sizes[n] for n in rows], [contents[n] for n in rows]
    return _Written(rows, pooled[rows], read_back, arrays, *in_order, looks.twins(rows))
