"""What a run keeps of how its training captions are written: case, punctuation and repeats.

An export shares it, so it holds no phrase that only one photo's captions have.
"""

import dataclasses
import itertools
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from caption_core.decoding.repeats import Repeats, hash_of
from caption_core.runs.folder import RunFolder
from caption_core.runs.subjects import subjects_of
from caption_core.writing.writer import Writer
from input_pipeline import Dataset, UserError, Vocabulary
from input_pipeline.data.assets import Assets
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import write_json

NAME = "habits.json"
_MOST_CHARACTERS = 3_000_000  # about 50,000 sentences


@dataclasses.dataclass(frozen=True)
class Habits:
    """Each part is None unless the run's `decode` settings ask for it."""

    vocabulary: Vocabulary
    writer: Writer | None = None
    repeats: Repeats | None = None

    @classmethod
    def learn(cls, config: ConfigDict, dataset: Dataset) -> "Habits":
        captions, vocabulary = _training_captions(dataset), dataset.schema.vocabulary
        writer = Writer.learn(captions, vocabulary) if config.decode.as_written else None
        if config.decode.no_repeat_ngram_size is not None:
            return cls(vocabulary, writer)
        ids = [vocabulary.encode(vocabulary.tokenize(caption)) for _, caption in captions]
        repeats = Repeats.learn(ids)
        shared = _shared_keys(repeats.size, ids, [photo for photo, _ in captions])
        return cls(vocabulary, writer, _only(repeats, shared))

    def without_phrases(self) -> "Habits":
        """What is safe to share, where the captions are not at hand to say which phrases are."""
        writer, repeats = self.writer and self.writer.without_phrases(), self.repeats
        return Habits(self.vocabulary, writer, repeats and _only(repeats, np.zeros(0)))

    def document(self) -> dict[str, Any]:
        """Empty where there are none."""
        parts = {"writer": self.writer, "repeats": self.repeats}
        document = {name: part.document() for name, part in parts.items() if part}
        return {"shareable": True, **document} if document else {}

    def write(self, ids: Iterable[int]) -> str:
        """The caption that a model's tokens spell."""
        vocabulary = self.vocabulary
        return (
            self.writer.write(vocabulary.tokens_of(ids)) if self.writer else vocabulary.decode(ids)
        )


def keep_habits(run: RunFolder, config: ConfigDict, dataset: Dataset) -> None:
    if _needs_habits(config, dataset.schema.vocabulary):
        write_json(run.path / ASSETS_FOLDER / NAME, Habits.learn(config, dataset).document())


def read_habits(assets: Assets, config: ConfigDict, vocabulary: Vocabulary) -> Habits:
    if not _needs_habits(config, vocabulary):
        return Habits(vocabulary)
    writer = repeats = None
    try:
        document = assets.document(NAME)
        if config.decode.as_written:
            writer = Writer.of_document(document["writer"], vocabulary.tokenizer)
        if config.decode.no_repeat_ngram_size is None:
            repeats = Repeats.of_document(document["repeats"])
    except (UserError, LookupError, TypeError, ValueError, OverflowError):
        raise UserError(
            f"{assets} has no readable {NAME}, which its decode settings need. Copy the folder "
            "again, or repeat its training command, which writes that file."
        ) from None
    return Habits(vocabulary, writer, repeats)


def _needs_habits(config: ConfigDict, vocabulary: Vocabulary) -> bool:
    decode = config.decode
    return vocabulary.whole_words and (decode.as_written or decode.no_repeat_ngram_size is None)


def _training_captions(dataset: Dataset) -> list[tuple[int, str]]:
    """Each after its photo, whose copies are one. Shuffled, and of a large dataset a sample."""
    photos = subjects_of(dataset)
    captions = [(photos[n], text) for n in dataset.indices("train") for text in dataset.marked(n)]
    random.Random(0).shuffle(captions)
    totals = itertools.accumulate(len(text) for _, text in captions)
    return captions[: sum(total <= _MOST_CHARACTERS for total in totals)]


def _shared_keys(size: int, captions: Sequence[list[int]], photos: Sequence[int]) -> np.ndarray:
    """The keys that `Repeats` would list runs of words under, for those that two photos have."""
    gap = [-1] * 2 * size  # so that no run spans two captions
    text = np.array([token for ids in captions for token in ids + gap] + gap).astype(np.uint32)
    owners = np.repeat(photos, [len(ids) + len(gap) for ids in captions]).astype(np.uint64)
    runs = np.lib.stride_tricks.sliding_window_view(text, 2 * size)[: len(owners)]
    doubled = runs[:, 0] == runs[:, 1]
    keys = np.concatenate([hash_of(runs[:, :size]), hash_of(runs), hash_of(runs[doubled, :1])])
    pairs = np.unique(np.concatenate([owners, owners, owners[doubled]]) << 32 | keys)
    keys, counts = np.unique(pairs.astype(np.uint32), return_counts=True)
    return keys[counts > 1]


def _only(repeats: Repeats, keys: np.ndarray) -> Repeats:
    kept = np.isin(repeats.keys, keys)
    return dataclasses.replace(repeats, keys=repeats.keys[kept], limits=repeats.limits[kept])
