"""Splits a dataset's captions into tokens, and chooses the words that a model will know."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipeline.building.facts import check_facts
from input_pipeline.building.options import CaptionOptions
from input_pipeline.building.same_schema import Original
from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import read_text
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.text.languages import choose_tokenizer
from input_pipeline.text.tokenizer import Tokenizer
from input_pipeline.text.vocabulary import Vocabulary

Tokens = list[list[list[str]]]  # by image, then by caption

# The reward compares whole references, at a cost quadratic in their length.
MAX_TOKENS = 256
_PAPERS_MIN_COUNT = 5
_UNKNOWN_SHARE = 0.03  # of the training tokens. The papers' count loses 2.5% of Flickr8k's
# Captions that need facts are full of names that no photo shows, which are better left out.
_UNKNOWN_SHARE_WITH_FACTS = 0.2


class Words(NamedTuple):
    tokenizer: Tokenizer
    tokens: Tokens
    stopwords: set[str] | None  # as the user lists them
    nouns: set[str] | None


def read_words(
    images: Sequence[CaptionedImage],
    options: CaptionOptions,
    like: Original | None,
    report: ReadingReport,
) -> Words:
    if like:
        tokenizer = like.schema.vocabulary.tokenizer
    else:
        captions = [caption for image in images for caption in image.captions]
        tokenizer, reasons = choose_tokenizer(captions, options.tokens, options.sentence_ends)
        report.choices += reasons
    tokens = [tokenize(image, tokenizer, report) for image in images]
    check_facts(images, () if like else options.facts, tokenizer)
    stopwords = _listed_words(options.stopwords, options.encoding, tokenizer)
    nouns = _listed_words(options.concepts, options.encoding, tokenizer)
    if nouns is not None and nouns.isdisjoint(words_of(tokens)):
        raise UserError("No word of --concepts is in the captions. Give a list of their nouns.")
    return Words(tokenizer, tokens, stopwords, nouns)


def tokenize(image: CaptionedImage, tokenizer: Tokenizer, report: ReadingReport) -> list[list[str]]:
    tokens = [tokenizer.split(caption) for caption in image.captions]
    if not all(tokens):
        raise UserError(f"{image} has a caption with no words. Mend or remove that caption.")
    for words in tokens:
        if len(words) > MAX_TOKENS:
            report.count(f"captions of over {MAX_TOKENS} tokens, which are cut for training")
            del words[MAX_TOKENS:]
    return tokens


def _listed_words(path: str | Path | None, encoding: str, tokenizer: Tokenizer) -> set[str] | None:
    return set(tokenizer.split(read_text(Path(path).expanduser(), encoding))) if path else None


def words_of(tokens: Iterable[list[list[str]]]) -> Iterator[str]:
    return (word for captions in tokens for words in captions for word in words)


def build_vocabulary(
    tokens: Tokens,
    training: np.ndarray,
    options: CaptionOptions,
    tokenizer: Tokenizer,
    report: ReadingReport,
) -> Vocabulary:
    min_count = options.min_count
    taught, held_out = (list(itertools.compress(tokens, rows)) for rows in (training, ~training))
    most = _UNKNOWN_SHARE_WITH_FACTS if options.facts else _UNKNOWN_SHARE
    if min_count is None and taught:
        counts = np.fromiter(collections.Counter(words_of(taught)).values(), np.int64)
        lost = {n: counts[counts < n].sum() / counts.sum() for n in range(1, _PAPERS_MIN_COUNT + 1)}
        min_count = max(n for n, share in lost.items() if share <= most)
        report.choices.append(
            f"The model will know {1 - lost[min_count]:.1%} of the training captions' "
            f"{tokenizer.unit}, with --min-count {min_count}."
        )
    vocabulary = Vocabulary.build(words_of(taught), words_of(held_out), min_count or 1, tokenizer)
    if taught and not vocabulary.word_count:
        raise UserError(
            f"No word occurs {min_count} times in the training captions. Lower --min-count."
        )
    return vocabulary
