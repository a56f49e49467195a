"""Captions a split, saves the captions, and scores them."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from caption_core.captioner import Captioner
from caption_core.config import settings
from caption_core.decoding.constraints import Constraints
from caption_core.runs.folder import RunFolder
from caption_core.runs.stored_captions import Decoding, EvaluationFiles, digest, results_file
from caption_core.runs.trained_on import Overlap, overlap
from caption_core.runtime.devices import is_lead_host
from caption_core.scoring.caption_files import read_results
from caption_core.scoring.diversity import SAMPLES, Diversity, diversity_of
from caption_core.scoring.java import java_version
from caption_core.scoring.pairing import mismatches
from caption_core.scoring.references import References, dataset_images, dataset_references
from caption_core.scoring.scorecard import Scorecard
from caption_core.scoring.style import Style, style_of
from caption_core.scoring.yardsticks import Yardsticks, measure_yardsticks
from input_pipeline import Dataset, Example, UserError
from input_pipeline.json_files import Location, check_writable, write_json
from input_pipeline.outputs import new_file

_CAPTIONS_SHOWN = 5


@dataclasses.dataclass
class Evaluation:
    dataset: Dataset
    images: list[int]  # dataset indices
    captions: list[str]
    description: dict[str, Any]
    results_file: Location
    overlap: Overlap
    has_n_best: bool
    scorecard: Scorecard | None = None  # None where no held-out image has references
    yardsticks: Yardsticks | None = None
    diversity: Diversity | None = None
    thirds: str = ""  # after training: how good the surest captions are, and the least sure

    def document(self) -> dict[str, Any]:
        document = self.scorecard.document() if self.scorecard else {"style": self._style._asdict()}
        if self.yardsticks:
            document["yardsticks"] = self.yardsticks.document()
        if self.diversity:
            document["diversity"] = self.diversity._asdict()
        if self.overlap.notes:
            document["held_out"] = self.overlap.document()
        return document | {"settings": self.description}

    def __str__(self) -> str:
        lines = []
        for index, caption in zip(self.images[:_CAPTIONS_SHOWN], self.captions, strict=False):
            name = self.dataset.file_names[index]
            lines.append(f"{name}: {caption}")
            lines += [f"{'reference':>{len(name)}}: {r}" for r in self.dataset.captions(index)[:1]]
        lines += ["", self._heading(), *self.overlap.notes]
        facts, which = self.description, "held-out " * bool(self.overlap.seen)
        if not self.scorecard:
            lines.append(f"No scores: split {facts['split']} has no {which}reference captions.")
        elif (count := facts["images_scored"]) < facts["images"]:
            lines.append(f"Scores are of the {count:,} {which}images that have references.")
        lines.append(str(self.scorecard or f"Style: {self._style}"))
        if self.diversity:
            lines.append(f"Diversity: {self.diversity}")
        if self.yardsticks:
            lines.append(f"\n{self.yardsticks}")
        lines.append(f"Captions: {self.results_file}")
        if self.has_n_best:
            lines.append(f"N-best lists: {EvaluationFiles.beside(self.results_file).n_best}")
        return "\n".join(lines)

    @property
    def _style(self) -> Style:
        return style_of(self.captions, self.dataset.schema.vocabulary.tokenizer)

    def _heading(self) -> str:
        facts, decoding = self.description, Decoding.of(self.description)
        search = f"beam {decoding.beam_size}, length penalty {decoding.length_penalty:g}"
        search += f", consensus of {decoding.consensus}" * bool(decoding.consensus)
        weights = f"{facts['stage']} step {facts['step']:,}"
        parts = [
            f"{facts['images']:,} {'synthetic ' * facts['synthetic']}{facts['split']} images",
            f"an ensemble of {facts['runs']}" if facts["runs"] > 1 else weights,
            search if decoding.beam_size > 1 else "greedy",
            decoding.constraints,
        ]
        return "; ".join(filter(None, parts))


def evaluate(
    captioner: Captioner,
    dataset: Dataset,
    split: str,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    out: Path | None = None,
    *,
    constraints: Constraints | None = None,
    n_best: int | None = None,
    official: bool = False,
    baseline: Path | None = None,
    per_image: Path | None = None,
    yardsticks: bool = False,
    diversity: bool = False,
    captions: list[str] | None = None,
) -> Evaluation:
    """Writes COCO results JSON to `out` or into the run, and scores and n-best lists beside it.

    The arguments are the flags of the `evaluate` command; a search setting left at None is the
    run's own. Decoding can take long, so all that can be refused is refused before it.
    `captions` are the split's, where the caller has decoded them already with these settings.
    """
    captioner.schema.check_same_source(dataset.schema, captioner.inputs, dataset.path)
    if n_best is not None:
        beam_size = _beam_size_for(n_best, beam_size, captioner)
    constraints = constraints or captioner.constraints()
    decoding = captioner.decoding(beam_size, length_penalty, constraints=constraints.name)
    images, references = dataset.indices(split).tolist(), dataset_references(dataset, split)
    known = overlap(captioner.runs, dataset, split)
    references = references.without({str(dataset.ids[index]) for index in known.seen})
    results = out or _own_results_file(captioner, dataset, split, decoding)
    _check_options(references, results, baseline, per_image, yardsticks)
    rivals = [_baseline_captions(baseline, dataset, split, references)] if baseline else []
    if yardsticks or diversity:
        training = training_data(captioner.stored.folder, dataset)
    if official:
        java_version()

    with contextlib.ExitStack() as outputs:
        files = EvaluationFiles.beside(results)
        if out:
            files = EvaluationFiles(*(outputs.enter_context(new_file(path)) for path in files))
        elif is_lead_host():
            check_writable(results.parent, "Free some space there, or give evaluate an --out.")
        per_image = per_image and outputs.enter_context(new_file(per_image, "--per-image"))

        lists = None
        if captions is None:
            options = {"beam_size": decoding.beam_size, "length_penalty": decoding.length_penalty}
            options |= vars(constraints)
            captions, lists = _decode(captioner, dataset.examples(split), n_best, options)
        ids = [dataset.ids[index] for index in images]
        if is_lead_host():
            files.save_captions(
                _by_image(ids, "caption", captions), lists and _by_image(ids, "hypotheses", lists)
            )
        description = {
            "split": split,
            "images": len(images),
            "images_scored": len(references.images),
            "synthetic": dataset.synthetic,
            "runs": len(captioner.members),
            "stage": captioner.stage,
            "step": captioner.step,
            **decoding._asdict(),
            "captions_digest": digest(captions),
        }
        evaluation = Evaluation(dataset, images, captions, description, results, known, bool(lists))
        if diversity:
            samples = captioner.sample(dataset.examples(split), count=SAMPLES, **vars(constraints))
            evaluation.diversity = diversity_of(captions, samples, training)
        if not references.images:
            if is_lead_host():
                files.scores.unlink(missing_ok=True)
            return evaluation

        scored = references.in_order(dict(zip(ids, captions, strict=True)))
        name = decoding.name(captioner.config.data.max_words, len(captioner.members))
        evaluation.scorecard = Scorecard([scored, *rivals], references, official, name)
        if yardsticks:
            evaluation.yardsticks = measure_yardsticks(
                {"model": [scored]}, references, dataset, training, official
            )
        if is_lead_host():
            files.save_scores(evaluation.document())
        if per_image:
            write_json(per_image, evaluation.scorecard.per_image())
    return evaluation


def training_data(run: RunFolder | None, scored: Dataset) -> Dataset:
    """The dataset that a run was trained on, which may be the one being scored."""
    if not run:
        raise UserError("--yardsticks and --diversity need a model's training data. Give a run.")
    if scored.fingerprint == run.document()["dataset_fingerprint"]:
        return scored
    if (dataset := run.own_dataset()) is None:
        raise UserError(
            f"--yardsticks and --diversity need the dataset that {run} was trained on, and it is "
            f"not at the run's data.path ({run.config(None).data.path or 'not set'}). Put it "
            "there, or leave them out."
        )
    return dataset


def _own_results_file(
    captioner: Captioner, dataset: Dataset, split: str, decoding: Decoding
) -> Location:
    # An export is for sharing, and must name no image.
    if not captioner.runs or captioner.runs[0].export:
        return Path(tempfile.mkdtemp(prefix="captions-"), f"{split}_results.json")
    other_data = dataset.fingerprint if dataset.fingerprint != captioner.fingerprint else None
    other_decoding = decoding.differences(Decoding.of_run(captioner.config, captioner.stage))
    return results_file(
        captioner.runs, split, other_data, captioner.requested_stage, other_decoding
    )


def _beam_size_for(n_best: int, beam_size: int | None, captioner: Captioner) -> int:
    settings.check_value("--n-best", n_best, settings.BEAM_SIZE)
    least = max(2, n_best)
    if beam_size is not None and beam_size < least:
        raise UserError(f"--n-best {n_best} needs a --beam-size of {least} or more. Raise that.")
    return beam_size or max(least, captioner.decoding().beam_size)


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
                f"Split {references.split} has no reference captions of held-out images. Leave "
                f"{flag} out, or choose another --split."
            )
    written = {Path(str(path)).resolve() for path in EvaluationFiles.beside(out)}
    for flag, path in paths.items():
        if path and path.resolve() in written:
            raise UserError(f"{flag} is {path}, which evaluate would overwrite. Pass a new --out.")


def _baseline_captions(
    path: Path, dataset: Dataset, split: str, references: References
) -> list[str]:
    images = dataset_images(dataset)
    results = read_results(path, images)
    allowed = [image for image in images if image.split == split]
    due = [image for image in allowed if image.captions]
    if problems := mismatches([results], due, allowed, f"split {split}"):
        raise UserError(f"{problems}\nA baseline needs one caption for each image of the split.")
    return references.in_order(results.captions)


def _decode(
    captioner: Captioner, examples: list[Example], n_best: int | None, options: dict[str, Any]
) -> tuple[list[str], list[Any] | None]:
    """The captions, and the n-best lists if they are wanted."""
    if n_best is None:
        return captioner.caption(examples, **options), None
    beams = captioner.hypotheses(examples, count=n_best, **options)
    lists = [[{"caption": c, "log_probability": p} for c, p in beam] for beam in beams]
    return [beam[0][0] for beam in beams], lists


def _by_image(ids: list[int | str], key: str, values: list[Any]) -> list[dict[str, Any]]:
    return [{"image_id": image, key: value} for image, value in zip(ids, values, strict=True)]
