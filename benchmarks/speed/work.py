"""What is timed: the same work for us and for the peer."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.synthetic import CAPTIONS, coco_batch, coco_captions, fill_references
from input_pipeline import Batch
from input_pipeline.text.vocabulary import END

REGIONS, RELATIONS, MAX_WORDS, SAMPLES, BEAM_SIZE = 36, 36, 16, 5, 3
BASELINES = ("transformer", "updown")
KEYS = (
    *(f"{model}_{task}" for model in (*BASELINES, "tcic", "sfa") for task in ("xe", "rl", "beam")),
    "reward",
)
# The end token's bias on both sides, so that no caption ends and every decoding step is taken.
NEVER_END = -30.0


@dataclasses.dataclass(frozen=True)
class Work:
    key: str
    images: int
    dtype: str

    @property
    def model(self) -> str:
        return self.key.rpartition("_")[0]

    @property
    def task(self) -> str:
        return self.key.rpartition("_")[2]

    @property
    def items(self) -> int:
        """Images in one call, or captions for the reward."""
        return self.images * (CAPTIONS if self.task == "reward" else 1)

    def batch(self) -> Batch:
        return coco_batch(self.images, REGIONS, RELATIONS, MAX_WORDS)

    def candidates(self) -> np.ndarray:
        """Captions for the reward to score: [images, 5, T], with their end tokens."""
        tokens = np.zeros((self.images, CAPTIONS, MAX_WORDS + 1), np.int32)
        captions = coco_captions(self.images, seed=1)
        fill_references(tokens, [[np.r_[words, END] for words in each] for each in captions])
        return tokens


class Contender(NamedTuple):
    """One side's way of doing the work."""

    run: Callable[[], object]  # one call, waited for
    facts: dict  # such as the parameter count
    device_peak: Callable[[], int | None]  # bytes; None where the device is the CPU
