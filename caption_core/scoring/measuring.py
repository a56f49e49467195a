"""The one scorer: from raw captions to every metric that can be had."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from caption_core.cider.corpus import tokenized
from caption_core.cider.ngram_counts import Captions
from caption_core.scoring.coco import BLEU_KEYS, coco_metrics, heading
from caption_core.scoring.java import JavaError, java_tokens
from caption_core.scoring.meteor import meteor
from caption_core.scoring.metric import Metric, Metrics
from caption_core.scoring.references import References
from caption_core.scoring.scores import Scores
from caption_core.scoring.spice import spice
from input_pipeline.errors import UserError, log
from input_pipeline.text.languages import is_latin_script, uses_function_words

KEYS = (*BLEU_KEYS, "METEOR", "ROUGE_L", "CIDEr", "SPICE")
# CIDEr weighs an n-gram by its rarity among the images scored.
ENOUGH_IMAGES = 100
_ENGLISH_SCORERS = {"METEOR": meteor, "SPICE": spice}
_IMAGES_SAMPLED = 1000

# By label, for each seed, a caption for each of the references' images, in their order.
CaptionRows = Mapping[str, Sequence[Sequence[str]]]


def measure(
    rows: CaptionRows,
    references: References,
    official: bool,
    *,
    idf: References | None = None,
    warn: bool = True,
) -> Scores:
    """
    Args:
      rows: What is scored.
      references: They also say how all captions are split into tokens.
      official: Whether to split words with Java's tokenizer, and to add METEOR and SPICE.
      idf: The images that give CIDEr its document frequencies, if not the references.
      warn: Whether to log what is missing or doubtful.
    """
    if not any(references.captions):
        return Scores({label: [{} for _ in seeds] for label, seeds in rows.items()}, {})
    tokens_of: Callable[[Sequence[str]], list[str]] = java_tokens
    if not official or references.tokenizer.kind != "words":
        tokens_of = functools.partial(tokenized, tokenizer=references.tokenizer)
    theirs = _grouped(tokens_of, references.captions)
    if not any(map(any, theirs)):
        raise UserError("The Java tokenizer left no word of any reference. Leave --official out.")
    ours = _grouped(tokens_of, list(itertools.chain(*rows.values())))
    measured = coco_metrics(ours, theirs, _grouped(tokens_of, idf.captions) if idf else ())

    missing = {}
    if official:
        # Enough of the references' tokens to tell their language by.
        sampled = itertools.chain(*references.captions[:: 1 + len(theirs) // _IMAGES_SAMPLED])
        tokens = [token for text in sampled for token in references.tokenizer.split(text)]
        if is_latin_script(tokens):
            missing = _add_english_metrics(measured, ours, theirs)
        else:
            missing = dict.fromkeys(_ENGLISH_SCORERS, "the references are not English")
        if warn and "METEOR" not in missing and not uses_function_words(tokens):
            log.warning(
                "warning: the references do not read as English, and METEOR, SPICE and Java's "
                "tokenizer know no other language. Leave --official out, unless they are English."
            )
    if len((idf or references).images) == 1:
        missing["CIDEr"] = (
            "one image is too few, as it weighs words by their rarity. `score --idf REFERENCES` "
            "takes that from a larger set"
        )
    if warn:
        _warn_of_gaps(missing, len((idf or references).images))
    kept = ({key: m[key] for key in KEYS if key in m and key not in missing} for m in measured)
    return Scores({label: [next(kept) for _ in seeds] for label, seeds in rows.items()}, missing)


def _grouped(tokens_of: Callable[[Sequence[str]], list[str]], captions: Captions) -> Captions:
    """In one call, as Java is slow to start."""
    flat = iter(tokens_of([text for texts in captions for text in texts]))
    return [list(itertools.islice(flat, len(texts))) for texts in captions]


def _add_english_metrics(
    measured: Sequence[Metrics], systems: Captions, references: Captions
) -> dict[str, str]:
    """Adds METEOR and SPICE to each system's metrics. Returns why either could not be had."""
    missing = {}
    for key, scorer in _ENGLISH_SCORERS.items():
        try:
            # All systems at once, as these programs are slow to start.
            joint = scorer(list(itertools.chain(*systems)), list(references) * len(systems))
        except JavaError as error:
            missing[key] = str(error)
        else:
            parts = np.split(joint.statistics, len(systems))
            for metrics, rows in zip(measured, parts, strict=True):
                metrics[key] = Metric(rows, joint.formula)
    return missing


def _warn_of_gaps(missing: dict[str, str], images: int) -> None:
    """Names all that is missing or doubtful. `images` gave CIDEr its document frequencies."""
    if 1 < images < ENOUGH_IMAGES:
        log.warning(
            f"warning: {images} images are too few for CIDEr to mean much, as it weighs words by "
            f"their rarity among them. Score {ENOUGH_IMAGES} or more, or give `score` a larger "
            "set as --idf."
        )
    for cause in dict.fromkeys(missing.values()):
        names = ", ".join(heading(key) for key in missing if missing[key] == cause)
        log.warning(f"warning: {names} cannot be computed: {cause}.")
