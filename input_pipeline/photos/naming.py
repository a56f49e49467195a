"""From a photo's scores against names, or against clusters, to its scenes and labels."""

import numpy as np

from input_pipeline.readers.records import FIXED_LABELS


def scene_probabilities(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max())
    return (odds / odds.sum()).astype(np.float32)


def cell_labels(scores: np.ndarray) -> np.ndarray:
    """The whole photo's label, and then each cell's best, counted from after the fixed labels."""
    return np.array([0, *scores.argmax(axis=1) + len(FIXED_LABELS)], np.int32)
