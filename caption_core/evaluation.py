"""Captions a split, saves the captions, and scores them."""

import contextlib
import dataclasses
import hashlib
from pathlib import Path
from typing import Any

from caption_core.captioner import Captioner
from caption_core.config import settings
from caption_core.runs.folder import RunFolder
from caption_core.runtime.devices import is_lead_host
from caption_core.scoring.caption_files import read_results
from caption_core.scoring.java import java_version
from caption_core.scoring.pairing import captions_of, mismatch
from caption_core.scoring.references import References, dataset_images, dataset_references
from caption_core.scoring.scorecard import Scorecard, score_captions
from caption_core.scoring.style import Style, style_of
from caption_core.scoring.yardsticks import Yardsticks, measure_yardsticks
from input_pipeline import Dataset, UserError
from input_pipeline.json_files import Location, check_writable, write_json


@dataclasses.dataclass(frozen=True)
class Evaluation:
    dataset: Dataset
    images: list[int]  # dataset indices
    captions: list[str]
    scorecard: Scorecard | None  # None where the split has no references
    description: dict[str, Any]
    results_file: Location
    yardsticks: Yardsticks | None = None

    @property
    def scores(self) -> dict[str, float | None]:
        return self.scorecard.scores if self.scorecard else {}

    @property
    def style(self) -> Style:
        return style_of(self.captions, self.dataset.schema.vocabulary.tokenizer)

    def document(self) -> dict[str, Any]:
        if not self.scorecard:
            return {"style": self.style._asdict(), "settings": self.description}
        yardsticks = {"yardsticks": self.yardsticks.document()} if self.yardsticks else {}
        return {**self.scorecard.document(), **yardsticks, "settings": self.description}


def evaluate(
    captioner: Captioner,
    dataset: Dataset,
    split: str,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    out: Location | None = None,
    *,
    official: bool = False,
    baseline: Path | None = None,
    per_image: Path | None = None,
    n_best: int | None = None,
    yardsticks: bool = False,
) -> Evaluation:
    """Writes COCO results JSON to `out` or into the run, and scores and n-best lists beside it.

    Decoding can take long, so all that can be refused is refused before it.
    """
    captioner.schema.check_same_source(dataset.schema, captioner.inputs, dataset.path)
    if n_best is not None:
        beam_size = _beam_size_for(n_best, beam_size, captioner)
    beam_size, length_penalty = captioner.search_settings(beam_size, length_penalty)
    images = dataset.indices(split).tolist()
    if out is None:
        name = _file_name(captioner, dataset, split, beam_size, length_penalty)
        out = captioner.runs[0].path / "eval" / f"{name}_results.json"
    references = dataset_references(dataset, split)
    _check_options(references, out, baseline, per_image)
    if yardsticks:
        if not references.images:
            raise UserError(f"Split {split} has no reference captions. Leave --yardsticks out.")
        own = (captioner.runs[0], captioner.config.data.path, captioner.fingerprint)
        training = training_data(*own, dataset)
    rival = _baseline_captions(baseline, dataset, references) if baseline else None
    if per_image and is_lead_host():
        check_writable(per_image.parent)
    if official:
        java_version()

    captions = _caption(captioner, dataset, split, beam_size, length_penalty, n_best, out)
    description = {
        "split": split,
        "images": len(images),
        "images_scored": len(references.images),
        "synthetic": dataset.synthetic,
        "runs": len(captioner.runs),
        "stage": captioner.stage,
        "step": captioner.step,
        "beam_size": beam_size,
        "length_penalty": length_penalty,
        "consensus": captioner.consensus if beam_size > 1 else 0,
    }
    if not references.images:
        return Evaluation(dataset, images, captions, None, description, out)

    scored = [text for index, text in zip(images, captions, strict=True) if dataset.captions(index)]
    decoding = decoding_name(captioner, beam_size, length_penalty)
    scorecard = score_captions(
        scored, references, baseline=rival, official=official, decoding=decoding
    )
    scale = None
    if yardsticks:
        scale = measure_yardsticks([scored], references, dataset, training, official)
    evaluation = Evaluation(dataset, images, captions, scorecard, description, out, scale)
    _save(scores_file(out), evaluation.document(), indent=1)
    if per_image:
        _save(per_image, scorecard.per_image)
    return evaluation


def training_data(run: RunFolder, path: str, fingerprint: str, scored: Dataset) -> Dataset:
    """The dataset that a run was trained on: the one being scored, or the one at its `path`."""
    if scored.fingerprint == fingerprint:
        return scored
    with contextlib.suppress(UserError):
        if (dataset := run.open_dataset(path)).fingerprint == fingerprint:
            return dataset
    raise UserError(
        f"--yardsticks and --diversity need the dataset that {run} was trained on, and it is "
        f"not at the run's data.path ({path or 'not set'}). Put it there, or leave them out."
    )


def scores_file(results_file: Location) -> Location:
    return _beside(results_file, "scores")


def n_best_file(results_file: Location) -> Location:
    return _beside(results_file, "nbest")


def decoding_name(captioner: Captioner, beam_size: int, length_penalty: float) -> str:
    """For the signature."""
    parts = [f"beam{beam_size},penalty{length_penalty:g}" if beam_size > 1 else "greedy"]
    if captioner.consensus and beam_size > 1:
        temperature = captioner.config.decode.consensus_temperature
        parts.append(f"consensus{captioner.consensus}@{temperature:g}")
    parts.append(f"words{captioner.config.data.max_words}")
    if len(captioner.runs) > 1:
        parts.append(f"ensemble{len(captioner.runs)}")
    return ",".join(parts)


def _beside(results_file: Location, kind: str) -> Location:
    return results_file.parent / f"{results_file.stem.removesuffix('_results')}_{kind}.json"


def _save(path: Location, value: Any, indent: int | None = None) -> None:
    if is_lead_host():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, value, indent)


def _beam_size_for(n_best: int, beam_size: int | None, captioner: Captioner) -> int:
    settings.check_value("--n-best", n_best, settings.BEAM_SIZE)
    least = max(2, n_best)
    if beam_size is not None and beam_size < least:
        raise UserError(f"--n-best {n_best} needs a --beam-size of {least} or more. Raise that.")
    return beam_size or max(least, captioner.search_settings()[0])


def _check_options(
    references: References, out: Location, baseline: Path | None, per_image: Path | None
) -> None:
    written = {Path(str(path)).resolve() for path in (out, scores_file(out), n_best_file(out))}
    for flag, path in {"--baseline": baseline, "--per-image": per_image}.items():
        if path and not references.images:
            raise UserError(
                f"Split {references.split} has no reference captions to score by. Leave {flag} "
                "out, or choose another --split."
            )
        if path and path.resolve() in written:
            raise UserError(f"{flag} is {path}, which evaluate would overwrite. Pass a new --out.")


def _baseline_captions(path: Path, dataset: Dataset, references: References) -> list[str]:
    images = dataset_images(dataset)
    results = read_results(path, images)
    if problems := mismatch(results, images, references.split):
        raise UserError(f"{problems}\nA baseline needs one caption for each image of the split.")
    return captions_of(results, references)


def _caption(
    captioner: Captioner,
    dataset: Dataset,
    split: str,
    beam_size: int,
    length_penalty: float,
    n_best: int | None,
    out: Location,
) -> list[str]:
    """The split's captions, which are saved."""
    if is_lead_host():
        check_writable(out.parent, "Free some space there, or give evaluate an --out elsewhere.")
    examples, ids = dataset.examples(split), [dataset.ids[i] for i in dataset.indices(split)]
    if n_best is None:
        captions = captioner.caption(examples, beam_size=beam_size, length_penalty=length_penalty)
    else:
        lists = captioner.hypotheses(
            examples, count=n_best, beam_size=beam_size, length_penalty=length_penalty
        )
        captions = [found[0][0] for found in lists]
        records = [[{"caption": c, "log_probability": p} for c, p in found] for found in lists]
        _save(n_best_file(out), _by_image(ids, "hypotheses", records))
    _save(out, _by_image(ids, "caption", captions))
    return captions


def _by_image(ids: list[int | str], key: str, values: list[Any]) -> list[dict[str, Any]]:
    return [{"image_id": image, key: value} for image, value in zip(ids, values, strict=True)]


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
    if beam_size > 1 and captioner.consensus != captioner.config.decode.consensus:
        parts.append(f"consensus{captioner.consensus}")
    return "_".join(parts)
