"""Turns captions and features, from any reader, into a stored dataset."""

import dataclasses
import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from input_pipeline import concepts
from input_pipeline.building.same_schema import Original
from input_pipeline.data import store
from input_pipeline.data.dataset import Dataset
from input_pipeline.data.schema import ASSETS_FOLDER, Schema
from input_pipeline.errors import UserError
from input_pipeline.json_files import write_json, write_whole
from input_pipeline.photos.extractor import is_grid
from input_pipeline.readers.image_names import identity
from input_pipeline.readers.records import CaptionedImage, FeatureStream, ReadingReport, Size
from input_pipeline.readers.validation import caption_words, checked
from input_pipeline.relations import spatial
from input_pipeline.relations.classifier import RelationClassifier
from input_pipeline.text.languages import warn_of_unsegmented
from input_pipeline.text.tokenizer import WORDS, Tokenizer
from input_pipeline.text.vocabulary import Vocabulary

Tokens = list[list[list[str]]]  # by image, then by caption


def build_dataset(
    destination: Path,
    images: Sequence[CaptionedImage],
    features: FeatureStream,
    *,
    min_count: int = 5,
    tokenizer: Tokenizer = WORDS,
    stopwords: Collection[str] | None = None,
    concept_words: Collection[str] | None = None,
    relation_model: RelationClassifier | None = None,
    like: Original | None = None,
    report: ReadingReport | None = None,
    synthetic: bool = False,
) -> Dataset:
    """Write a dataset of the `images` that `features` holds, which it must hold once at most."""
    report = report or ReadingReport()
    # One order, whatever order the files were in and however they spell the names.
    images = sorted(images, key=lambda i: (identity(i.file_name), i.file_name, str(i.id)))
    warn_of_unsegmented([c for image in images for c in image.captions], tokenizer, "captions")
    tokens = [_tokenize_captions(image, tokenizer) for image in images]
    vocabulary = _build_vocabulary(images, tokens, min_count, tokenizer, like)
    if concept_words is not None and set(concept_words).isdisjoint(vocabulary.words):
        raise UserError("No word of --concepts is in the captions. Give a list of their nouns.")
    if like and not relation_model and "relations" not in features.sources:
        relation_model = like.relation_model
    features = relation_model.annotate(features) if relation_model else features
    features = like.conform(features) if like else features

    with store.new_dataset(destination) as writer:
        written = _write_regions(
            writer, images, features, like.schema.feature_size if like else None
        )
        if not written.rows:
            first = report.left_out.get("bad rows", ["It is empty."])[0]
            raise UserError(f"{features.where} has no row that can be used. {first}")
        if len(written.rows) < len(images):
            images, tokens = [images[n] for n in written.rows], [tokens[n] for n in written.rows]
            vocabulary = _build_vocabulary(images, tokens, min_count, tokenizer, like)
        _write_tokens(writer, tokens, vocabulary)
        sources, names = dict(features.sources), dict(features.names)
        if "boxes" in sources and "relations" not in sources:
            sources["relations"], names["relations"] = spatial.SOURCE, spatial.PREDICATES
        if relation_model:
            relation_model.save(writer.folder / ASSETS_FOLDER)

        if like is None:
            allowed = concept_words or concepts.content_words(vocabulary, stopwords)
            found = _learn_concepts(written.pooled, _is_training(images), tokens, set(allowed))
        else:
            found = _concepts_like(written.pooled, like)
        if found:
            writer.append("concepts", found.best)
            writer.append("concept_scores", found.scores)
            found.classifier.save(writer.folder)
            sources["concepts"], names["concepts"] = found.classifier.source, found.names
        Schema(vocabulary, written.pooled.shape[1], sources, names, tokenizer.version).save(
            writer.folder
        )

        for name, asset in features.assets.items():
            write_whole(writer.folder / ASSETS_FOLDER / name, asset)

        index = {
            "ids": [image.id for image in images],
            "file_names": [image.file_name for image in images],
            "splits": [image.split for image in images],
            "sizes": written.sizes,
        }
        write_json(writer.folder / "images.json", index)
        write_json(writer.folder / "captions.json", [image.captions for image in images])
        write_json(writer.folder / store.REPORT, vars(report), indent=1)
        content = [index["splits"], tokens, vocabulary.size, sources, names, written.digests]
        if like:
            content.append(vocabulary.words)  # which no longer follow from the captions
        fingerprint = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        writer.finish(fingerprint=fingerprint, synthetic=synthetic)
    return Dataset(destination)


def _tokenize_captions(image: CaptionedImage, tokenizer: Tokenizer) -> list[list[str]]:
    try:
        tokens = [caption_words(caption, tokenizer) for caption in image.captions]
    except ValueError as error:
        raise UserError(f"{image}: {error}") from None
    if not all(tokens):
        raise UserError(f"{image} has a caption with no words. Mend or remove that caption.")
    return tokens


def _is_training(images: Sequence[CaptionedImage]) -> np.ndarray:
    return np.array([image.split == "train" and bool(image.captions) for image in images], bool)


def _build_vocabulary(
    images: Sequence[CaptionedImage],
    tokens: Tokens,
    min_count: int,
    tokenizer: Tokenizer,
    like: Original | None,
) -> Vocabulary:
    def words_of(chosen: np.ndarray) -> Iterator[str]:
        return (w for index in np.flatnonzero(chosen) for words in tokens[index] for w in words)

    if like:
        return like.schema.vocabulary.extended(words_of(np.ones(len(images), bool)))
    training = _is_training(images)
    vocabulary = Vocabulary.build(words_of(training), words_of(~training), min_count, tokenizer)
    if training.any() and not vocabulary.word_count:
        raise UserError(
            f"No word occurs {min_count} times in the training captions. Lower --min-count."
        )
    return vocabulary


def _spans(lengths: Sequence[int]) -> np.ndarray:
    stops = np.cumsum(lengths, dtype=np.int64)
    return np.stack([stops - np.asarray(lengths, np.int64), stops], axis=1)


def _write_tokens(writer: store.ArrayWriter, tokens: Tokens, vocabulary: Vocabulary) -> None:
    captions = [words for of_image in tokens for words in of_image]
    ids = (index for words in captions for index in vocabulary.encode(words))
    writer.append("tokens", np.fromiter(ids, np.int32))
    writer.append("token_spans", _spans([len(words) for words in captions]))
    writer.append("caption_spans", _spans([len(of_image) for of_image in tokens]))


class _Written(NamedTuple):
    """What is remembered of each image once its regions are on disk."""

    rows: list[int]  # the images that had features
    pooled: np.ndarray
    sizes: list[Size | None]
    digests: list[str]


def _write_regions(
    writer: store.ArrayWriter,
    images: Sequence[CaptionedImage],
    features: FeatureStream,
    width: int | None,
) -> _Written:
    """Features are stored in the order that they come in; spans say where each image's are."""
    row_of = {image.id: row for row, image in enumerate(images)}
    pooled = np.zeros((0, 0), np.float16)
    sizes: dict[int, Size | None] = {}
    digests: dict[int, str] = {}
    region_spans, relation_spans = np.zeros((2, len(images), 2), np.int64)
    scenes = np.zeros((len(images), len(features.names.get("scenes", ()))), np.float32)
    entries = tqdm(features.entries, "features", len(images), unit="image", disable=None)
    for image, example, size in entries:
        row = row_of[image.id]
        where = f"{features.where}, image {image.id} ({image.file_name})"
        example = checked(example, width, features.names, where)
        if not digests:
            width = example.features.shape[1]
            pooled = np.zeros((len(images), width), np.float16)
        if example.relations is None and example.boxes is not None:
            relations = spatial.spatial_relations(example.boxes, is_grid(features.sources["boxes"]))
            example = dataclasses.replace(example, relations=relations)

        digest = hashlib.sha256()
        for name in ("features", "boxes", "labels", "relations"):
            if (values := getattr(example, name)) is not None:
                spans = relation_spans if name == "relations" else region_spans
                spans[row] = writer.append(name, values)
                digest.update(values.tobytes())
        if example.scenes is not None:
            scenes[row] = example.scenes
            digest.update(example.scenes.tobytes())
        pooled[row] = concepts.pool(example.features)
        sizes[row], digests[row] = size, digest.hexdigest()

    rows = sorted(digests)
    writer.append("region_spans", region_spans[rows])
    writer.append("relation_spans", relation_spans[rows])
    if scenes.size:
        writer.append("scenes", scenes[rows])
    return _Written(rows, pooled[rows], [sizes[n] for n in rows], [digests[n] for n in rows])


class _Concepts(NamedTuple):
    names: tuple[str, ...]
    classifier: concepts.ConceptClassifier
    best: np.ndarray
    scores: np.ndarray


def _learn_concepts(
    pooled: np.ndarray, training: np.ndarray, tokens: Tokens, allowed: Collection[str]
) -> _Concepts | None:
    words_of_images = [set().union(*tokens[index]) for index in np.flatnonzero(training)]
    names = concepts.choose_concepts(words_of_images, allowed)
    if not names or len(words_of_images) < concepts.FOLDS:
        return None
    column_of = {name: column for column, name in enumerate(names)}
    present = np.zeros((len(words_of_images), len(names)), bool)
    for row, words in enumerate(words_of_images):
        present[row, [column_of[word] for word in words if word in column_of]] = True
    classifier, *out_of_fold = concepts.fit_out_of_fold(pooled[training], present)
    best, scores = classifier.predict(pooled)
    best[training], scores[training] = out_of_fold
    return _Concepts(names, classifier, best, scores)


def _concepts_like(pooled: np.ndarray, like: Original) -> _Concepts | None:
    if like.classifier is None:
        return None
    names = like.schema.names["concepts"]
    return _Concepts(names, like.classifier, *like.classifier.predict(pooled))
