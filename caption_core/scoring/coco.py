"""BLEU, ROUGE-L and CIDEr, with pycocoevalcap's values, keys and scale; and their table."""

from collections.abc import Mapping, Sequence

from caption_core.cider.corpus import cider_of_counts, inverse_frequencies, tokenized
from caption_core.cider.ngram_counts import Captions, count_ngrams
from caption_core.scoring.bleu import bleu
from caption_core.scoring.metric import Metric, mean_of
from caption_core.scoring.rouge import rouge_l
from input_pipeline.text.tokenizer import WORDS, Tokenizer

BLEU_KEYS = tuple(f"Bleu_{n}" for n in range(1, 5))


def coco_scores(
    captions: Sequence[str], references: Captions, tokenizer: Tokenizer = WORDS
) -> dict[str, float]:
    """Of raw captions."""
    theirs = [tokenized(texts, tokenizer) for texts in references]
    (metrics,) = coco_metrics([tokenized(captions, tokenizer)], theirs)
    return {key: metric.score for key, metric in metrics.items()}


def coco_metrics(
    systems: Sequence[Sequence[str]], references: Captions, idf_references: Captions = ()
) -> list[dict[str, Metric]]:
    """Each system's metrics, from one tokenized caption for each image.

    CIDEr's document frequencies are those of `idf_references`, or else of `references`.
    """
    one_each = ([[caption] for caption in captions] for captions in systems)
    theirs, other, *counted = count_ngrams(references, idf_references, *one_each)
    idf = inverse_frequencies(other if idf_references else theirs)
    return [
        {
            **dict(zip(BLEU_KEYS, bleu(ours, theirs), strict=True)),
            "ROUGE_L": mean_of(list(map(rouge_l, captions, references))),
            "CIDEr": mean_of(cider_of_counts(ours, theirs, idf)),
        }
        for captions, ours in zip(systems, counted, strict=True)
    ]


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
