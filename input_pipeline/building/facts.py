"""A collection's facts, checked, and its captions with slots in their place."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from input_pipeline.errors import UserError
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.text.facts import FactColumns
from input_pipeline.text.tokenizer import Tokenizer

_REPEATS = 0.8  # the share of a caption's words from which a fact is only that caption again


def check_facts(
    images: Sequence[CaptionedImage], names: Sequence[str], tokenizer: Tokenizer
) -> None:
    def share(caption: str, value: str) -> float:
        words = set(tokenizer.split(caption.replace("-", " ")))
        told = tokenizer.split(value.replace("-", " ").replace("_", " "))  # as in an address
        return len(words.intersection(told)) / max(1, len(words))

    for name in names:
        shares = [
            max(share(caption, value) for caption in image.captions)
            for image in images
            if image.captions and (value := dict(image.facts).get(name))
        ]
        if not shares:
            raise UserError(f"No captioned image has a value for {name!r}. Check --facts.")
        if np.mean(shares) >= _REPEATS:
            raise UserError(
                f"The column {name!r} repeats the captions, so a model would only learn to copy "
                "it. Give --facts what you will know of a photo that has no caption yet."
            )


def columns_of(
    training: Sequence[CaptionedImage], names: Sequence[str], report: ReadingReport
) -> FactColumns:
    captions = [(text, dict(image.facts)) for image in training for text in image.captions]
    columns = FactColumns.learn(names, captions)
    for name in names:
        alone = FactColumns([name])
        known = sum(name in facts for _, facts in captions)
        written = sum(alone.mark(text, facts) != text for text, facts in captions)
        report.note(
            f"The fact {name!r} is known for {known:,} of {len(captions):,} training captions, "
            f"and stands in {written:,}."
        )
    return columns


def marked(image: CaptionedImage, columns: FactColumns) -> CaptionedImage:
    captions = tuple(columns.mark(text, dict(image.facts)) for text in image.captions)
    return dataclasses.replace(image, captions=captions)
