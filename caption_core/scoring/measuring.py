"""From raw captions to every metric that can be had."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from caption_core.scoring.coco import BLEU_KEYS, coco_metrics, heading, our_tokens
from caption_core.scoring.java import JavaError
from caption_core.scoring.java_tokenizer import java_tokens
from caption_core.scoring.meteor import meteor
from caption_core.scoring.metric import Metric
from caption_core.scoring.references import References
from caption_core.scoring.spice import spice
from input_pipeline.errors import UserError, log

KEYS = (*BLEU_KEYS, "METEOR", "ROUGE_L", "CIDEr", "SPICE")
# CIDEr weighs an n-gram by its rarity among the images scored.
ENOUGH_IMAGES = 100


class Measurements(NamedTuple):
    systems: list[dict[str, Metric]]  # each system's metrics, by pycocoevalcap's keys
    missing: dict[str, str]  # why, for each metric that was due and could not be had


def measure(
    systems: Sequence[Sequence[str]], references: References, official: bool
) -> Measurements:
    """Each system has one caption for each of the references' images, in their order."""
    tokens_of = java_tokens if official else our_tokens
    flat = iter(tokens_of([text for texts in references.captions for text in texts]))
    theirs = [list(itertools.islice(flat, len(texts))) for texts in references.captions]
    if not any(map(any, theirs)):
        raise UserError("The Java tokenizer left no word of any reference. Leave --official out.")
    ours = [tokens_of(captions) for captions in systems]
    measured, missing = [coco_metrics(captions, theirs) for captions in ours], {}

    for key, scorer in {"METEOR": meteor, "SPICE": spice}.items() if official else ():
        try:
            # All systems at once, as these programs are slow to start.
            joint = scorer([text for captions in ours for text in captions], theirs * len(ours))
        except JavaError as error:
            missing[key] = str(error)
        else:
            for metrics, rows in zip(measured, np.split(joint.statistics, len(ours)), strict=True):
                metrics[key] = Metric(rows, joint.formula)
    missing = warn_of_gaps(missing, len(theirs))
    kept = [{key: m[key] for key in KEYS if key in m and key not in missing} for m in measured]
    return Measurements(kept, missing)


def warn_of_gaps(missing: dict[str, str], images: int) -> dict[str, str]:
    """Names all that is missing or doubtful. A CIDEr that can only be 0 joins the missing."""
    if images == 1:
        missing = missing | {"CIDEr": "one image is too few, as it weighs words by their rarity"}
    elif images < ENOUGH_IMAGES:
        log.warning(
            f"warning: {images} images are too few for CIDEr to mean much, as it weighs words by "
            f"their rarity among them. Score {ENOUGH_IMAGES} or more, and compare on one set."
        )
    for cause in dict.fromkeys(missing.values()):
        names = ", ".join(heading(key) for key in missing if missing[key] == cause)
        log.warning(f"warning: {names} cannot be computed: {cause}.")
    return missing
