"""The training captions' n-gram frequencies, which a run keeps for consensus decoding."""

import collections
import io
import zipfile
import zlib
from typing import NamedTuple

import numpy as np

from caption_core.cider.ngram_table import ORDERS, NgramTable
from caption_core.runs.folder import RunFolder
from caption_core.runs.subjects import subjects_of
from input_pipeline import Dataset, UserError, Vocabulary
from input_pipeline.data.order import captioned_images
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import write_whole
from input_pipeline.text.vocabulary import PAD

NAME = "ngrams.npz"
_FILE = f"{ASSETS_FOLDER}/{NAME}"


class Ngrams(NamedTuple):
    """Those that two or more photos have, as rows of key and frequency.

    Earlier releases took the copies of a photo for several, and theirs are not `shareable`.
    """

    ngrams: np.ndarray
    images: int
    shareable: bool = False

    @classmethod
    def learn(cls, dataset: Dataset) -> "Ngrams":
        captions = collections.defaultdict[int, list[np.ndarray]](list)
        subjects = subjects_of(dataset)
        for image in captioned_images(dataset, "train"):
            captions[subjects[image]] += dataset.tokens(image)
        table = NgramTable.build(captions.values(), end_token=False)
        return cls(np.asarray(table.entries[: -table.probes]), len(captions), shareable=True)

    @classmethod
    def of_run(cls, run: RunFolder) -> "Ngrams":
        try:
            with np.load(io.BytesIO((run.contents / _FILE).read_bytes())) as stored:
                return cls(stored["ngrams"], int(stored["images"]), "shareable" in stored)
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error):
            raise UserError(
                f"{run} has no readable {_FILE}, which consensus decoding needs. Run its training "
                "command again with --config.decode.consensus=128 to add it, or pass --consensus 0."
            ) from None

    def without_phrases(self) -> "Ngrams":
        """What is safe to share, where the captions are not at hand to say which phrases are."""
        return Ngrams(self.ngrams[self.ngrams[:, 1] == PAD], self.images, shareable=True)

    def content(self, vocabulary: Vocabulary) -> bytes:
        """Less the n-grams that the model has no words for, which are never looked up."""
        assert self.shareable
        known, content = (self.ngrams[:, :ORDERS] < vocabulary.size).all(axis=1), io.BytesIO()
        np.savez_compressed(content, ngrams=self.ngrams[known], images=self.images, shareable=1)
        return content.getvalue()


def keep_ngrams(run: RunFolder, dataset: Dataset) -> None:
    write_whole(run.path / _FILE, Ngrams.learn(dataset).content(dataset.schema.vocabulary))


def read_ngrams(run: RunFolder) -> NgramTable:
    ngrams, images, _ = Ngrams.of_run(run)
    return NgramTable.of_ngrams(ngrams, images, end_token=False)
