"""Turns captions and features, from any reader, into a stored dataset."""

import dataclasses
import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from input_pipeline import store
from input_pipeline.annotators import concepts, spatial
from input_pipeline.annotators.function_words import FUNCTION_WORDS
from input_pipeline.checks import checked
from input_pipeline.dataset import Dataset
from input_pipeline.documents import write_json
from input_pipeline.errors import UserError
from input_pipeline.records import CaptionedImage, FeatureStream
from input_pipeline.schema import Schema
from input_pipeline.text import tokenize
from input_pipeline.vocabulary import SPECIAL_WORDS, Vocabulary

# The reward compares whole references, at a cost quadratic in their length.
MAX_CAPTION_WORDS = 256

Tokens = list[list[list[str]]]  # by image, then by caption


def build_dataset(
    destination: Path,
    images: Sequence[CaptionedImage],
    features: FeatureStream,
    *,
    min_count: int = 5,
    stopwords: Collection[str] = FUNCTION_WORDS,
    concept_words: Collection[str] | None = None,
    synthetic: bool = False,
) -> Dataset:
    """Write a dataset. `features` must hold each of `images` once."""
    # One order, whatever order the files were in.
    images = sorted(images, key=lambda image: (image.file_name, str(image.id)))
    tokens = [_tokenize_captions(image) for image in images]
    training = np.array([image.split == "train" and bool(image.captions) for image in images])
    vocabulary = _build_vocabulary(tokens, training, min_count)
    known = set(vocabulary.known_words[len(SPECIAL_WORDS) :])
    allowed = known - set(stopwords) if concept_words is None else set(concept_words)

    with store.new_dataset(destination) as writer:
        _write_tokens(writer, tokens, vocabulary)
        written = _write_regions(writer, images, features)
        sources, names = dict(features.sources), dict(features.names)
        if "boxes" in sources and "relations" not in sources:
            sources["relations"], names["relations"] = spatial.SOURCE, spatial.PREDICATES
        words = [set().union(*tokens[index]) for index in np.flatnonzero(training)]
        concept_names = concepts.choose_concepts(words, allowed)
        if concept_names and len(words) >= concepts.FOLDS:
            classifier = _write_concepts(writer, written.pooled, training, words, concept_names)
            sources["concepts"], names["concepts"] = classifier.source, concept_names
        Schema(vocabulary, written.pooled.shape[1], sources, names).save(writer.folder)

        index = {
            "ids": [image.id for image in images],
            "file_names": [image.file_name for image in images],
            "splits": [image.split for image in images],
            "sizes": written.sizes,
        }
        write_json(writer.folder / "images.json", index)
        write_json(writer.folder / "captions.json", [image.captions for image in images])
        content = [index["splits"], tokens, vocabulary.size, sources, names, written.digests]
        fingerprint = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        writer.finish(fingerprint=fingerprint, synthetic=synthetic)
    return Dataset(destination)


def _tokenize_captions(image: CaptionedImage) -> list[list[str]]:
    tokens = [tokenize(caption) for caption in image.captions]
    for caption, words in zip(image.captions, tokens, strict=True):
        if not 0 < len(words) <= MAX_CAPTION_WORDS:
            raise UserError(
                f"Image {image.id} has a caption of {len(words):,} words ({caption[:40]!r}), and "
                f"1 to {MAX_CAPTION_WORDS} are allowed. Mend or remove that caption."
            )
    return tokens


def _build_vocabulary(tokens: Tokens, training: np.ndarray, min_count: int) -> Vocabulary:
    def words_of(chosen: np.ndarray) -> list[str]:
        return [w for index in np.flatnonzero(chosen) for words in tokens[index] for w in words]

    vocabulary = Vocabulary.build(words_of(training), words_of(~training), min_count)
    if training.any() and vocabulary.size == len(SPECIAL_WORDS):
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


@dataclasses.dataclass
class _Written:
    """What is remembered of each image once its regions are on disk."""

    pooled: np.ndarray
    sizes: list[tuple[int, int] | None]
    digests: list[str]


def _write_regions(
    writer: store.ArrayWriter, images: Sequence[CaptionedImage], features: FeatureStream
) -> _Written:
    """Features are stored in the order that they come in; spans say where each image's are."""
    row_of = {image.id: row for row, image in enumerate(images)}
    written = _Written(np.zeros((0, 0)), [None] * len(images), [""] * len(images))
    region_spans, relation_spans = np.zeros((2, len(images), 2), np.int64)
    scenes = np.zeros((len(images), len(features.names.get("scenes", ()))), np.float32)
    width = None
    entries = tqdm(features.entries, "features", len(images), unit="image", disable=None)
    for image, example, size in entries:
        row = row_of[image.id]
        where = f"{features.where}, image {image.id} ({image.file_name})"
        example = checked(example, width, features.names, where)
        if width is None:
            width = example.features.shape[1]
            written.pooled = np.zeros((len(images), width), np.float16)
        if example.relations is None and example.boxes is not None:
            relations = spatial.spatial_relations(example.boxes)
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
        written.pooled[row] = concepts.pool(example.features)
        written.sizes[row], written.digests[row] = size, digest.hexdigest()

    writer.append("region_spans", region_spans)
    writer.append("relation_spans", relation_spans)
    if scenes.size:
        writer.append("scenes", scenes)
    return written


def _write_concepts(
    writer: store.ArrayWriter,
    pooled: np.ndarray,
    training: np.ndarray,
    training_words: Sequence[Collection[str]],
    names: Sequence[str],
) -> concepts.ConceptClassifier:
    column_of = {name: column for column, name in enumerate(names)}
    present = np.zeros((len(training_words), len(names)), bool)
    for row, words in enumerate(training_words):
        present[row, [column_of[word] for word in words if word in column_of]] = True
    classifier, *out_of_fold = concepts.fit_out_of_fold(pooled[training], present)
    best, scores = classifier.predict(pooled)
    best[training], scores[training] = out_of_fold
    writer.append("concepts", best)
    writer.append("concept_scores", scores)
    classifier.save(writer.folder)
    return classifier
