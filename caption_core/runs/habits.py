"""What a run keeps of how its training captions are written: case, punctuation and repeats."""

import dataclasses
import itertools
import random
from collections.abc import Iterable
from typing import Any

from ml_collections import ConfigDict

from caption_core.decoding.repeats import Repeats
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, UserError, Vocabulary
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import read_json, write_json
from input_pipeline.text.subwords import Subwords
from input_pipeline.text.writer import Writer

_FILE = f"{ASSETS_FOLDER}/habits.json"
_MOST_CHARACTERS = 3_000_000  # about 50,000 sentences


@dataclasses.dataclass(frozen=True)
class Habits:
    """Each part is None unless the run's `decode` settings ask for it."""

    vocabulary: Vocabulary
    writer: Writer | None = None
    repeats: Repeats | None = None

    def write(self, ids: Iterable[int]) -> str:
        """The caption that a model's tokens spell."""
        vocabulary = self.vocabulary
        return (
            self.writer.write(vocabulary.tokens_of(ids)) if self.writer else vocabulary.decode(ids)
        )


def keep_habits(run: RunFolder, config: ConfigDict, dataset: Dataset) -> None:
    if not _needs_habits(config, dataset.schema.vocabulary):
        return
    captions, vocabulary = _training_captions(dataset), dataset.schema.vocabulary
    document: dict[str, Any] = {}
    if config.decode.as_written:
        document["writer"] = Writer.learn(captions, vocabulary).document()
    if config.decode.no_repeat_ngram_size is None:
        ids = [vocabulary.encode(vocabulary.tokenize(caption)) for caption in captions]
        document["repeats"] = Repeats.learn(ids).document()
    write_json(run.path / _FILE, document)


def read_habits(run: RunFolder, config: ConfigDict, vocabulary: Vocabulary) -> Habits:
    if not _needs_habits(config, vocabulary):
        return Habits(vocabulary)
    writer = repeats = None
    try:
        document = read_json(run.contents / _FILE)
        if config.decode.as_written:
            writer = Writer.of_document(document["writer"], vocabulary.tokenizer)
        if config.decode.no_repeat_ngram_size is None:
            repeats = Repeats.of_document(document["repeats"])
    except (UserError, LookupError, TypeError, ValueError, OverflowError):
        raise UserError(
            f"{run} has no readable {_FILE}, which its decode settings need. Copy the folder "
            "again, or repeat its training command, which writes that file."
        ) from None
    return Habits(vocabulary, writer, repeats)


def _needs_habits(config: ConfigDict, vocabulary: Vocabulary) -> bool:
    if isinstance(vocabulary, Subwords):  # which hold case and punctuation themselves
        return False
    return config.decode.as_written or config.decode.no_repeat_ngram_size is None


def _training_captions(dataset: Dataset) -> list[str]:
    """Shuffled, and of a large dataset only a sample."""
    captions = [text for index in dataset.indices("train") for text in dataset.captions(index)]
    random.Random(0).shuffle(captions)
    totals = itertools.accumulate(map(len, captions))
    return captions[: sum(total <= _MOST_CHARACTERS for total in totals)]
