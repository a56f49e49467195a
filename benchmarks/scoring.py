"""Time BLEU, ROUGE-L and CIDEr on synthetic captions of COCO's lengths, beside pycocoevalcap."""

import argparse
import contextlib
import io
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from benchmarks.synthetic import coco_captions
from caption_core import score
from caption_core.cider.corpus import tokenized
from caption_core.scoring.coco import coco_metrics
from input_pipeline.text.tokenizer import WORDS

References = list[list[str]]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scoring", description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[4000, 40_000])
    parser.add_argument("--no-peer", action="store_true", help="leave pycocoevalcap out")
    args = parser.parse_args()
    print("Seconds of CPU time. Ours include tokenizing; the command adds files and intervals.")
    for images in args.images:
        captions, references = _corpus(images)
        seconds, ours = _timed(_ours, captions, references)
        line = (
            f"{images:,} images: ours {seconds:.1f}; command {_command(captions, references):.1f}"
        )
        if not args.no_peer:
            seconds, theirs = _timed(_pycocoevalcap, captions, references)
            gap = np.abs(np.subtract(ours, theirs)).max()
            line += f"; pycocoevalcap {seconds:.1f}; scores differ by {gap:.0e} at most"
        print(line, flush=True)


def _corpus(images: int) -> tuple[list[str], References]:
    """Each candidate is half of a reference and half of another caption."""

    def text(words: np.ndarray) -> str:
        return " ".join(f"w{word}" for word in words.tolist())

    references, others = coco_captions(images), coco_captions(images, seed=1)
    pairs = zip(references, others, strict=True)
    captions = [text(np.r_[own[0][:5], other[0][5:]]) for own, other in pairs]
    return captions, [list(map(text, each)) for each in references]


def _timed(function: Callable, *arguments: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def _ours(captions: list[str], references: References) -> list[float]:
    theirs = [tokenized(texts, WORDS) for texts in references]
    (metrics,) = coco_metrics([tokenized(captions, WORDS)], theirs)
    return [metric.score for metric in metrics.values()]


def _command(captions: list[str], references: References) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        arguments = []
        for name, texts in {"references": references, "results": zip(captions)}.items():
            records = [{"image_id": n, "caption": c} for n, each in enumerate(texts) for c in each]
            path = Path(folder, f"{name}.json")
            path.write_text(json.dumps(records))
            arguments.append(f"--{name}={path}")
        return _timed(score.main, arguments)[0]


def _pycocoevalcap(captions: list[str], references: References) -> list[float]:
    data = dict(enumerate(references)), {n: [caption] for n, caption in enumerate(captions)}
    bleu = Bleu(4).compute_score(*data, verbose=0)[0]
    return [*bleu, Rouge().compute_score(*data)[0], Cider().compute_score(*data)[0]]


if __name__ == "__main__":
    main()
