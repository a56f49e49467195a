"""Synthetic captions, and the files that hold them. Image n has the id 100 + n."""

import numpy as np

from caption_core.cider.corpus import tokenized
from caption_core.scoring.caption_files import read_scored_files
from caption_core.scoring.coco import coco_metrics
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.text.tokenizer import WORDS

_SLOTS = [
    ["A", "The", "One"],
    ["brown", "small", "big", "wet", "young", ""],
    ["dog", "dogs", "child", "kid", "man", "woman's cat", "horse"],
    ["runs", "is running", "sits", "jumps", "isn't sleeping", "plays"],
    ["on the grass.", "in a field", "near a lake!", "on a bench (outside)", "with a", ""],
]


def corpus(images=12, seed=0, errors=(0.3, 0.5)):
    """Each image's references, and a system for each rate of wrong words."""
    random = np.random.default_rng(seed)

    def retold(words, rate):
        return " ".join(
            str(random.choice(slot)) if random.random() < rate else word
            for word, slot in zip(words, _SLOTS, strict=True)
        ).strip()

    truths = [[str(random.choice(slot)) for slot in _SLOTS] for _ in range(images)]
    references = [[retold(words, 0.3) for _ in range(2 + n % 3)] for n, words in enumerate(truths)]
    return references, [[retold(words, rate) for words in truths] for rate in errors]


def coco_file(references):
    return {
        "images": [{"id": 100 + n, "file_name": f"p{n}.jpg"} for n in range(len(references))],
        "annotations": [
            {"image_id": 100 + n, "caption": caption}
            for n, captions in enumerate(references)
            for caption in captions
        ],
    }


def karpathy_file(references, splits):
    return {
        "images": [
            {"filename": f"p{n}.jpg", "imgid": n, "cocoid": 100 + n, "split": split}
            | {"sentences": [{"raw": caption, "tokens": ["unused"]} for caption in captions]}
            for n, (captions, split) in enumerate(zip(references, splits, strict=True))
        ]
    }


def results_file(captions):
    return [{"image_id": 100 + n, "caption": caption} for n, caption in enumerate(captions)]


def read_references(path):
    return read_scored_files([path], [], ReadingOptions())[0][0]


def coco_scores(captions, references, tokenizer=WORDS):
    """Of raw captions."""
    theirs = [tokenized(texts, tokenizer) for texts in references]
    (metrics,) = coco_metrics([tokenized(captions, tokenizer)], theirs)
    return {key: metric.score for key, metric in metrics.items()}
