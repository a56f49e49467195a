"""How long a dataset's captions are."""

import numpy as np

from input_pipeline.data.dataset import Dataset

_TOLERATED_SHARE = 0.02


def caption_lengths(dataset: Dataset, split: str) -> np.ndarray:
    """The number of tokens in each of the split's captions."""
    return dataset.counts("token")[np.repeat(dataset.splits == split, dataset.counts("caption"))]


def enough_words(lengths: np.ndarray) -> int:
    """The lowest `data.max_words` that cuts no more than 2% of these captions."""
    return int(np.sort(lengths)[-1 - int(_TOLERATED_SHARE * len(lengths))])
