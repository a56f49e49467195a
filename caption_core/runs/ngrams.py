"""The frequencies of the n-grams that two or more training photos have, for consensus decoding."""

import collections
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from caption_core.cider.ngram_table import ORDERS, NgramTable
from caption_core.runs.folder import RunFolder
from caption_core.runs.subjects import subjects_of
from input_pipeline import Dataset, UserError, Vocabulary
from input_pipeline.data.assets import Arrays, Assets
from input_pipeline.data.order import captioned_images
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import write_whole
from input_pipeline.text.vocabulary import PAD

NAME = "ngrams.npz"  # "ngrams" are rows of key and frequency, which were counted in "images"


def learn_ngrams(dataset: Dataset) -> dict[str, Any]:
    captions = collections.defaultdict[int, list[np.ndarray]](list)
    subjects = subjects_of(dataset)
    for image in captioned_images(dataset, "train"):
        captions[subjects[image]] += dataset.tokens(image)
    table = NgramTable.build(captions.values(), end_token=False)
    return {"ngrams": np.asarray(table.entries[: -table.probes]), "images": len(captions)}


def without_phrases(counts: Arrays) -> Arrays:
    """What is safe to share, where the captions are not at hand to say which phrases are."""
    return counts | {"ngrams": counts["ngrams"][counts["ngrams"][:, 1] == PAD]}


def to_store(counts: Mapping[str, Any], vocabulary: Vocabulary) -> dict[str, Any]:
    """Less the n-grams that the model has no words for, which are never looked up."""
    known = (counts["ngrams"][:, :ORDERS] < vocabulary.size).all(axis=1)
    return {"ngrams": counts["ngrams"][known], "images": counts["images"], "shareable": 1}


def keep_ngrams(run: RunFolder, dataset: Dataset) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, **to_store(learn_ngrams(dataset), dataset.schema.vocabulary))
    write_whole(run.path / ASSETS_FOLDER / NAME, content.getvalue())


def read_ngrams(assets: Assets) -> Arrays:
    try:
        return assets.arrays(NAME)
    except UserError:
        raise UserError(
            f"{assets} has no readable {NAME}, which consensus decoding needs. Run its training "
            "command again with --config.decode.consensus=128 to add it, or pass --consensus 0."
        ) from None


def ngram_table(assets: Assets) -> NgramTable:
    counts = read_ngrams(assets)
    return NgramTable.of_ngrams(counts["ngrams"], int(counts["images"]), end_token=False)
