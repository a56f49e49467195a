"""Captions a split, saves the captions, and scores them."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from caption_core.captioner import Captioner
from caption_core.config import settings
from caption_core.decoding.constraints import Constraints
from caption_core.runs.folder import RunFolder
from caption_core.runs.stored_captions import (
    Decoding,
    digest,
    n_best_file,
    results_file,
    scores_file,
)
from caption_core.runtime.devices import is_lead_host
from caption_core.scoring.caption_files import read_results
from caption_core.scoring.diversity import SAMPLES, Diversity, diversity_of
from caption_core.scoring.java import java_version
from caption_core.scoring.pairing import captions_of, mismatch
from caption_core.scoring.references import References, dataset_images, dataset_references
from caption_core.scoring.scorecard import Scorecard, score_captions
from caption_core.scoring.style import Style, style_of
from caption_core.scoring.yardsticks import Yardsticks, measure_yardsticks
from input_pipeline import Dataset, UserError
from input_pipeline.json_files import Location, check_writable, write_json


@dataclasses.dataclass
class Evaluation:
    dataset: Dataset
    images: list[int]  # dataset indices
    captions: list[str]
    scorecard: Scorecard | None  # None where the split has no references
    decoding: Decoding
    description: dict[str, Any]
    results_file: Location
    yardsticks: Yardsticks | None = None
    diversity: Diversity | None = None

    @property
    def scores(self) -> dict[str, float | None]:
        return self.scorecard.scores if self.scorecard else {}

    @property
    def style(self) -> Style:
        return style_of(self.captions, self.dataset.schema.vocabulary.tokenizer)

    def document(self) -> dict[str, Any]:
        document = self.scorecard.document() if self.scorecard else {"style": self.style._asdict()}
        if self.yardsticks:
            document["yardsticks"] = self.yardsticks.document()
        if self.diversity:
            document["diversity"] = self.diversity._asdict()
        return document | {"settings": self.description}


def evaluate(
    captioner: Captioner,
    dataset: Dataset,
    split: str,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    out: Location | None = None,
    *,
    constraints: Constraints | None = None,
    n_best: int | None = None,
    official: bool = False,
    baseline: Path | None = None,
    per_image: Path | None = None,
    yardsticks: bool = False,
    diversity: bool = False,
) -> Evaluation:
    """Writes COCO results JSON to `out` or into the run, and scores and n-best lists beside it.

    The arguments are the flags of the `evaluate` command; a search setting left at None is the
    run's own. Decoding can take long, so all that can be refused is refused before it.
    """
    captioner.schema.check_same_source(dataset.schema, captioner.inputs, dataset.path)
    if n_best is not None:
        beam_size = _beam_size_for(n_best, beam_size, captioner)
    beam_size, length_penalty = captioner.search_settings(beam_size, length_penalty)
    constraints = constraints or captioner.constraints()
    search: dict[str, Any] = {"beam_size": beam_size, "length_penalty": length_penalty}
    chosen = {"consensus": captioner.consensus, "constraints": constraints.name, **search}
    decoding = Decoding.of_run(captioner.config, captioner.stage, **chosen)
    images, references = dataset.indices(split).tolist(), dataset_references(dataset, split)
    out = out or _own_results_file(captioner, dataset, split, decoding)
    _check_options(references, out, baseline, per_image, yardsticks)
    rival = _baseline_captions(baseline, dataset, references) if baseline else None
    if yardsticks or diversity:
        own = (captioner.runs[0], captioner.config.data.path, captioner.fingerprint)
        training = training_data(*own, dataset)
    if official:
        java_version()

    captions = _caption(captioner, dataset, split, search | vars(constraints), n_best, out)
    description = {
        "split": split,
        "images": len(images),
        "images_scored": len(references.images),
        "synthetic": dataset.synthetic,
        "runs": len(captioner.runs),
        "stage": captioner.stage,
        "step": captioner.step,
        **decoding._asdict(),
        "captions_digest": digest(captions),
    }
    evaluation = Evaluation(dataset, images, captions, None, decoding, description, out)
    if diversity:
        samples = captioner.sample(dataset.examples(split), count=SAMPLES, **vars(constraints))
        evaluation.diversity = diversity_of(captions, samples, training)
    if not references.images:
        return evaluation

    scored = [text for index, text in zip(images, captions, strict=True) if dataset.captions(index)]
    name = decoding.name(captioner.config.data.max_words, len(captioner.runs))
    evaluation.scorecard = score_captions(
        scored, references, baseline=rival, official=official, decoding=name
    )
    if yardsticks:
        evaluation.yardsticks = measure_yardsticks(
            [scored], references, dataset, training, official
        )
    _save(scores_file(out), evaluation.document(), indent=1)
    if per_image:
        _save(per_image, evaluation.scorecard.per_image)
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


def _own_results_file(
    captioner: Captioner, dataset: Dataset, split: str, decoding: Decoding
) -> Location:
    other_data = dataset.fingerprint if dataset.fingerprint != captioner.fingerprint else None
    other_decoding = decoding.differences(Decoding.of_run(captioner.config, captioner.stage))
    return results_file(
        captioner.runs, split, other_data, captioner.requested_stage, other_decoding
    )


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
    references: References,
    out: Location,
    baseline: Path | None,
    per_image: Path | None,
    yardsticks: bool,
) -> None:
    paths = {"--baseline": baseline, "--per-image": per_image}
    for flag, is_given in {**paths, "--yardsticks": yardsticks}.items():
        if is_given and not references.images:
            raise UserError(
                f"Split {references.split} has no reference captions to score by. Leave {flag} "
                "out, or choose another --split."
            )
    written = {Path(str(path)).resolve() for path in (out, scores_file(out), n_best_file(out))}
    for flag, path in paths.items():
        if path and path.resolve() in written:
            raise UserError(f"{flag} is {path}, which evaluate would overwrite. Pass a new --out.")
    if per_image and is_lead_host():
        check_writable(per_image.parent)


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
    options: dict[str, Any],
    n_best: int | None,
    out: Location,
) -> list[str]:
    """The split's captions, which are saved. `options` are those of `Captioner.caption`."""
    if is_lead_host():
        check_writable(out.parent, "Free some space there, or give evaluate an --out elsewhere.")
    examples, ids = dataset.examples(split), [dataset.ids[i] for i in dataset.indices(split)]
    if n_best is None:
        captions = captioner.caption(examples, **options)
    else:
        lists = captioner.hypotheses(examples, count=n_best, **options)
        captions = [found[0][0] for found in lists]
        records = [[{"caption": c, "log_probability": p} for c, p in found] for found in lists]
        _save(n_best_file(out), _by_image(ids, "hypotheses", records))
    _save(out, _by_image(ids, "caption", captions))
    return captions


def _by_image(ids: list[int | str], key: str, values: list[Any]) -> list[dict[str, Any]]:
    return [{"image_id": image, key: value} for image, value in zip(ids, values, strict=True)]
