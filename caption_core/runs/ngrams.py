"""The training captions' n-gram frequencies, which a run keeps for consensus decoding."""

import io
import zipfile
import zlib

import numpy as np

from caption_core.cider.ngram_table import ORDERS, NgramTable
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, UserError, Vocabulary
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import write_whole

NAME = "ngrams.npz"
_FILE = f"{ASSETS_FOLDER}/{NAME}"


def keep_ngrams(run: RunFolder, dataset: Dataset) -> None:
    table = NgramTable.from_dataset(dataset, end_token=False)
    write_whole(run.path / _FILE, _content(table, dataset.schema.vocabulary))


def of_known_words(run: RunFolder, vocabulary: Vocabulary) -> bytes:
    """The run's file, for an export."""
    return _content(read_ngrams(run), vocabulary)


def _content(table: NgramTable, vocabulary: Vocabulary) -> bytes:
    """Less the n-grams that the model has no words for, which are never looked up."""
    rows, content = table.entries[: -table.probes], io.BytesIO()
    known = (rows[:, :ORDERS] < vocabulary.size).all(axis=1)
    np.savez_compressed(content, ngrams=rows[known], images=table.images)
    return content.getvalue()


def read_ngrams(run: RunFolder) -> NgramTable:
    try:
        with np.load(io.BytesIO((run.contents / _FILE).read_bytes())) as stored:
            return NgramTable.of_ngrams(stored["ngrams"], int(stored["images"]), end_token=False)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error):
        raise UserError(
            f"{run} has no readable {_FILE}, which consensus decoding needs. Run its training "
            "command again with --config.decode.consensus=128 to add it, or pass --consensus 0."
        ) from None
