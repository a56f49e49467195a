"""BLEU, ROUGE-L and CIDEr, from pycocoevalcap's scorers."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from caption_core.scoring.metric import Metric, mean_of
from input_pipeline.text.tokenizer import tokenize

BLEU_KEYS = tuple(f"Bleu_{n}" for n in range(1, 5))


def coco_scores(captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Of raw captions. Under pycocoevalcap's own keys, and on its own scale."""
    metrics = coco_metrics(our_tokens(captions), [our_tokens(texts) for texts in references])
    return {key: metric.score for key, metric in metrics.items()}


def our_tokens(captions: Sequence[str]) -> list[str]:
    """Each caption's tokens, joined by spaces as the scorers take them."""
    return [" ".join(tokenize(caption)) for caption in captions]


def coco_metrics(captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, Metric]:
    """Of tokenized captions."""
    # One by one: COCOEvalCap would also build SPICE, which downloads CoreNLP unasked.
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    cooked = map(functools.partial(cook_test, eff="closest"), captions, map(cook_refs, references))
    counts = np.array([[c["testlen"], c["reflen"], *c["correct"], *c["guess"]] for c in cooked])
    ours = {image: [caption] for image, caption in enumerate(captions)}
    theirs = {image: list(texts) for image, texts in enumerate(references)}
    return {
        **{key: Metric(counts, functools.partial(_bleu, n)) for n, key in enumerate(BLEU_KEYS, 1)},
        "ROUGE_L": mean_of(Rouge().compute_score(theirs, ours)[1]),
        "CIDEr": mean_of(Cider().compute_score(theirs, ours)[1]),
    }


def _bleu(order: int, counts: np.ndarray) -> np.ndarray:
    """The geometric mean of the n-gram precisions, times the brevity penalty."""

    def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        return (above + 1e-15) / (below + 1e-9)  # pycocoevalcap's guards against 0

    precisions = ratio(counts[..., 2 : 2 + order], counts[..., 6 : 6 + order])
    brevity = np.exp(np.minimum(0, 1 - 1 / ratio(counts[..., 0], counts[..., 1])))
    return precisions.prod(axis=-1) ** (1 / order) * brevity


def heading(key: str) -> str:
    """How papers write a metric's name."""
    return key.replace("Bleu", "BLEU").replace("_", "-")


def points(score: float | None, sign: str = "") -> str:
    return "missing" if score is None else f"{100 * score:{sign}.1f}"


def score_table(
    scores: Mapping[str, float | None], columns: Sequence[tuple[str, Mapping[str, str]]] = ()
) -> str:
    """A line for each metric, times 100. Each further column is a title and its cells by key."""
    columns = [("Score", {key: points(score) for key, score in scores.items()}), *columns]
    lines = [f"{name:8}" for name in ("", *map(heading, scores))]
    for title, cells in columns:
        texts = [title, *(cells.get(key, "") for key in scores)]
        width = 3 + max(map(len, texts))
        lines = [line + text.rjust(width) for line, text in zip(lines, texts, strict=True)]
    return "\n".join(line.rstrip() for line in lines)
