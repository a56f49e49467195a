"""Captions a split, saves the captions, and scores them."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from caption_core.captioner import Captioner
from caption_core.scoring.coco import coco_scores
from caption_core.scoring.validation import SplitCider
from caption_core.training.devices import is_lead_host
from input_pipeline import Dataset
from input_pipeline.documents import Location, write_json
from input_pipeline.errors import log
from input_pipeline.text import tokenize


@dataclasses.dataclass(frozen=True)
class Evaluation:
    dataset: Dataset
    images: list[int]  # dataset indices
    captions: list[str]
    scores: dict[str, float]  # empty where the split has no references
    description: dict[str, Any]
    results_file: Location


def evaluate(
    captioner: Captioner,
    dataset: Dataset,
    split: str,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    out: Location | None = None,
) -> Evaluation:
    """Writes COCO results JSON to `out` or into the run, and scores beside it."""
    captioner.schema.check_same_source(dataset.schema, captioner.inputs, dataset.path)
    beam_size, length_penalty = captioner.search_settings(beam_size, length_penalty)
    images = dataset.indices(split).tolist()
    if out is None:
        name = _file_name(captioner, dataset, split, beam_size, length_penalty)
        out = captioner.runs[0].path / "eval" / f"{name}_results.json"
    if is_lead_host():
        out.parent.mkdir(parents=True, exist_ok=True)

    captions = captioner.caption(
        dataset.examples(split), beam_size=beam_size, length_penalty=length_penalty
    )
    caption_of = dict(zip(images, captions, strict=True))
    if is_lead_host():
        write_json(out, [{"image_id": dataset.ids[i], "caption": caption_of[i]} for i in images])

    scored = {index: caption for index, caption in caption_of.items() if dataset.captions(index)}
    scores = _score(dataset, split, scored) if scored else {}
    description = {
        "split": split,
        "images": len(images),
        "images_scored": len(scored),
        "synthetic": dataset.synthetic,
        "runs": len(captioner.runs),
        "stage": captioner.stage,
        "step": captioner.step,
        "beam_size": beam_size,
        "length_penalty": length_penalty,
    }
    if scores and is_lead_host():
        write_json(scores_file(out), {**scores, "settings": description}, indent=1)
    return Evaluation(dataset, images, captions, scores, description, out)


def scores_file(results_file: Location) -> Location:
    return results_file.parent / f"{results_file.stem.removesuffix('_results')}_scores.json"


def _score(dataset: Dataset, split: str, captions: dict[int, str]) -> dict[str, float]:
    if len(captions) == 1:
        log.warning("CIDEr is always 0 on a single image: it weighs words by how rare they are.")
    try:
        return coco_scores(list(captions.values()), [dataset.captions(i) for i in captions])
    except ImportError as error:
        log.warning(f"Only CIDEr is reported: BLEU and ROUGE-L need pycocoevalcap ({error}).")
    words = [tokenize(caption) for caption in captions.values()]
    id_of = {word: index for index, word in enumerate(dataset.schema.vocabulary.words)}
    tokens = np.zeros((len(words), max(map(len, words))), np.int32)
    for row, caption in zip(tokens, words, strict=True):
        row[: len(caption)] = [id_of.setdefault(word, len(id_of)) for word in caption]
    return {"CIDEr": SplitCider(dataset, split)(tokens)}


def _file_name(
    captioner: Captioner, dataset: Dataset, split: str, beam_size: int, length_penalty: float
) -> str:
    """The split's name, and whatever differs from the run's own data, weights and settings."""
    parts = [split]
    if dataset.fingerprint != captioner.fingerprint:
        parts.append(f"data-{dataset.fingerprint[:8]}")
    if len(captioner.runs) > 1:
        members = hashlib.sha256("\n".join(map(str, captioner.runs)).encode()).hexdigest()
        parts.append(f"ensemble-{members[:8]}")
    if captioner.requested_stage:
        parts.append(captioner.requested_stage)
    if (beam_size, length_penalty) != captioner.search_settings():
        parts.append(f"beam{beam_size}_penalty{length_penalty:g}" if beam_size > 1 else "greedy")
    return "_".join(parts)
