"""The training captions' n-gram frequencies, which a run keeps for consensus decoding."""

import io
import zipfile
import zlib

import numpy as np

from caption_core.cider.ngram_table import NgramTable
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, UserError
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import write_whole

_FILE = f"{ASSETS_FOLDER}/ngrams.npz"


def keep_ngrams(run: RunFolder, dataset: Dataset) -> None:
    table, content = NgramTable.from_dataset(dataset, end_token=False), io.BytesIO()
    np.savez_compressed(content, ngrams=table.entries[: -table.probes], images=table.images)
    write_whole(run.path / _FILE, content.getvalue())


def read_ngrams(run: RunFolder) -> NgramTable:
    try:
        with np.load(io.BytesIO((run.path / _FILE).read_bytes())) as stored:
            return NgramTable.of_ngrams(stored["ngrams"], int(stored["images"]), end_token=False)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error):
        raise UserError(
            f"{run} has no readable {_FILE}, which consensus decoding needs. Run its training "
            "command again with --config.decode.consensus=128 to add it, or pass --consensus 0."
        ) from None
