"""Which images count as one, where a phrase is kept only if two have it."""

import numpy as np

from input_pipeline import Dataset
from input_pipeline.building.near_copies import with_same_captions
from input_pipeline.data.twins import find_twins

_MOST_SHOTS = 10  # of one subject. What more photos than that share describes a class.


def subjects_of(dataset: Dataset) -> list[int]:
    """For each image, the first of its copies and of the few shots that have its captions."""
    twins = dataset.twins
    if not dataset.synthetic:  # an older dataset's twins do not follow its captions
        tokens = [[ids.tolist() for ids in dataset.tokens(n)] for n in range(len(dataset))]
        twins = with_same_captions(twins, tokens)
    if np.bincount(twins).max() <= _MOST_SHOTS:
        return twins.tolist()
    copies = find_twins(dataset.sketches)
    shots = np.bincount(twins[np.unique(copies)], minlength=len(twins))
    return np.where(shots[twins] <= _MOST_SHOTS, twins, copies).tolist()
