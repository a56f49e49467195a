"""BLEU, ROUGE-L and CIDEr, with pycocoevalcap's values, keys and scale."""

from collections.abc import Sequence

from caption_core.cider.corpus import cider
from caption_core.cider.ngram_counts import Captions, count_ngrams
from caption_core.scoring.bleu import bleu
from caption_core.scoring.metric import Metrics, mean_of
from caption_core.scoring.rouge import rouge_l

BLEU_KEYS = tuple(f"Bleu_{n}" for n in range(1, 5))


def coco_metrics(
    systems: Sequence[Sequence[str]], references: Captions, idf_references: Captions = ()
) -> list[Metrics]:
    """Each system's metrics, from one tokenized caption for each image.

    CIDEr's document frequencies are those of `idf_references`, or else of `references`.
    """
    one_each = ([[caption] for caption in captions] for captions in systems)
    theirs, other, *counted = count_ngrams(references, idf_references, *one_each)
    return [
        {
            **dict(zip(BLEU_KEYS, bleu(ours, theirs), strict=True)),
            "ROUGE_L": mean_of(list(map(rouge_l, captions, references))),
            "CIDEr": mean_of(cider(ours, theirs, other if idf_references else theirs)),
        }
        for captions, ours in zip(systems, counted, strict=True)
    ]


def heading(key: str) -> str:
    """How papers write a metric's name."""
    return key.replace("Bleu", "BLEU").replace("_", "-")


def points(score: float | None, sign: str = "") -> str:
    return "missing" if score is None else f"{100 * score:{sign}.1f}"
