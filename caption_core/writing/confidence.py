"""How likely each word of a caption is to be right, and from that the whole caption."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from caption_core.writing.finishing import as_spelt
from input_pipeline.text.facts import SLOT
from input_pipeline.text.function_words import FUNCTION_WORDS

NAME = "confidence.json"
_PULL = 4.0  # towards the default weights, against the words' summed loss
_LEAST_SLOPE = 0.2  # so that a few unlucky captions cannot turn the order round
_DOUBTFUL_SHARE = 0.3  # of the validation captions' words, at most
_SURE = 0.8  # no word that is as likely to be right is doubtful


class Draft(NamedTuple):
    """A caption, and what the model thought of its words, less facts and function words."""

    caption: str
    cut: bool
    words: Sequence[str]  # in lower case
    chances: np.ndarray  # the model's probability for each

    @classmethod
    def of(
        cls, caption: str, cut: bool, words: Sequence[tuple[str, slice]], chances: np.ndarray
    ) -> "Draft":
        """From each word with its tokens, and each token's probability."""
        judged = [(word.lower(), tokens) for word, tokens in words if _is_judged(word.lower())]
        products = np.array([chances[tokens].prod() for _, tokens in judged])
        return cls(caption, cut, [word for word, _ in judged], products)


@dataclasses.dataclass(frozen=True)
class Calibration:
    """A logistic regression from a word's probability to whether the image's references have it.

    Attributes:
      weights: The slope on its logit, and the bias.
      doubtful: A word that is less likely than this to be right is marked.
    """

    weights: Sequence[float] = (0.6, 0.5)
    doubtful: float = 0.5

    @classmethod
    def fit(cls, drafts: Sequence[Draft], references: Sequence[Collection[str]]) -> "Calibration":
        """`references` are each image's words."""
        pairs = zip(drafts, references, strict=True)
        is_right = np.array([word in known for draft, known in pairs for word in draft.words])
        if not len(is_right):
            return cls()
        inputs = _inputs(np.concatenate([draft.chances for draft in drafts]))
        weights = start = np.array(cls().weights)
        bound = inputs.T @ inputs / 4 + _PULL * np.eye(len(start))  # on the loss's curvature
        for _ in range(200):
            gradient = inputs.T @ (_sigmoid(inputs @ weights) - is_right)
            weights = weights - np.linalg.solve(bound, gradient + _PULL * (weights - start))
            weights[0] = max(weights[0], _LEAST_SLOPE)
        doubtful = min(_SURE, np.quantile(_sigmoid(inputs @ weights), _DOUBTFUL_SHARE))
        return cls(weights.round(4).tolist(), round(float(doubtful), 4))

    def row(self, draft: Draft) -> dict[str, Any]:
        chances = _sigmoid(_inputs(draft.chances) @ np.array(self.weights))
        doubtful = (w for w, p in zip(draft.words, chances, strict=True) if p < self.doubtful)
        spelt = filter(None, (as_spelt(word, draft.caption) for word in dict.fromkeys(doubtful)))
        confidence = np.exp(np.log(chances).mean()) if len(chances) else self.doubtful
        row = {"caption": draft.caption, "cut": draft.cut}
        return row | {"confidence": round(float(confidence), 4), "doubtful": list(spelt)}


def _is_judged(word: str) -> bool:
    return word not in FUNCTION_WORDS and any(map(str.isalnum, word)) and not SLOT.search(word)


def _inputs(chances: np.ndarray) -> np.ndarray:
    shares = chances.astype(float).clip(0.001, 0.99)
    return np.column_stack([np.log(shares / (1 - shares)), np.ones(len(shares))])


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))
