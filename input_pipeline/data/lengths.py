"""How long a dataset's captions are, and whether training would cut them."""

import numpy as np

from input_pipeline.data.dataset import Dataset
from input_pipeline.errors import log

_TOLERATED_SHARE = 0.02


def caption_lengths(dataset: Dataset, split: str) -> np.ndarray:
    """The number of tokens in each of the split's captions."""
    return dataset.counts("token")[np.repeat(dataset.splits == split, dataset.counts("caption"))]


def enough_words(lengths: np.ndarray) -> int:
    """The lowest `data.max_words` that cuts no more than 2% of these captions."""
    return int(np.sort(lengths)[-1 - int(_TOLERATED_SHARE * len(lengths))])


def warn_of_cut_captions(dataset: Dataset, max_words: int) -> None:
    lengths = caption_lengths(dataset, "train")
    if len(lengths) and max_words < (enough := enough_words(lengths)):
        log.warning(
            f"warning: {(lengths > max_words).mean():.1%} of the training captions are cut at "
            f"data.max_words={max_words}, and the model can write no more "
            f"{dataset.schema.vocabulary.tokenizer.unit} than that. Set data.max_words={enough} "
            f"to keep {1 - _TOLERATED_SHARE:.0%} of them whole, or {lengths.max()} to keep all."
        )
