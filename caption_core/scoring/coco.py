"""BLEU, ROUGE-L and CIDEr, from pycocoevalcap's scorers on our tokens."""

from collections.abc import Mapping, Sequence

from input_pipeline.text import tokenize

_HEADINGS = {"ROUGE_L": "ROUGE-L", **{f"Bleu_{n}": f"BLEU-{n}" for n in range(1, 5)}}


def coco_scores(captions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Under pycocoevalcap's own keys, and on its own scale."""
    # One by one: COCOEvalCap would also build SPICE, which downloads CoreNLP unasked.
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    ours = {image: [" ".join(tokenize(caption))] for image, caption in enumerate(captions)}
    theirs = {image: [" ".join(tokenize(r)) for r in refs] for image, refs in enumerate(references)}
    bleu, _ = Bleu(4).compute_score(theirs, ours, verbose=0)
    return {
        **{f"Bleu_{n}": float(score) for n, score in enumerate(bleu, start=1)},
        "ROUGE_L": float(Rouge().compute_score(theirs, ours)[0]),
        "CIDEr": float(Cider().compute_score(theirs, ours)[0]),
    }


def score_table(scores: Mapping[str, float]) -> str:
    """Two lines, with scores times 100."""
    headings = "".join(f"{_HEADINGS.get(key, key):>9}" for key in scores)
    return headings + "\n" + "".join(f"{100 * score:9.1f}" for score in scores.values())
