"""The datasets that compared runs are scored on, which must agree on the references."""

from collections.abc import Sequence

from caption_core.comparison.runs import ComparisonRequest, Run
from caption_core.runs.trained_on import Overlap, overlap
from caption_core.scoring.references import References, dataset_references
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log


def datasets_of(runs: Sequence[Run], request: ComparisonRequest) -> list[Dataset]:
    """The requested dataset, or each run's own, which another run may lead to."""
    if request.data:
        return [runs[0].folder.open_dataset(request.data)] * len(runs)
    found: dict[str, Dataset] = {}
    for run in runs:
        if run.fingerprint not in found and (dataset := run.folder.own_dataset()) is not None:
            found[run.fingerprint] = dataset
    for run in runs:
        if run.fingerprint not in found:
            raise UserError(
                f"The dataset that {run.folder} was trained on is not at its data.path "
                f"({run.settings['data.path'] or 'not set'}): it has moved, changed or is "
                "damaged. Name a dataset to score all runs on with --data."
            )
    return [found[run.fingerprint] for run in runs]


def held_out(
    runs: Sequence[Run], datasets: Sequence[Dataset], split: str
) -> tuple[References, list[Overlap]]:
    """The references of the images that no run trained on, and what to say beside the scores."""
    references, overlaps = _shared_references(runs, datasets, split), []
    seen: set[str] = set()
    for dataset in dict.fromkeys(datasets):
        folders = [run.folder for run, its in zip(runs, datasets, strict=True) if its is dataset]
        if (found := overlap(folders, dataset, split)).notes:
            overlaps.append(found)
            seen |= {str(dataset.ids[index]) for index in found.seen}
    if len((references := references.without(seen)).images) < 2:
        raise UserError(
            f"The runs trained on {len(seen):,} of the {split} images, which leaves too few to "
            "compare them on. Choose another --split or --data."
        )
    return references, overlaps


def _shared_references(runs: Sequence[Run], datasets: Sequence[Dataset], split: str) -> References:
    """Datasets may differ in a few images, as each encoder finds twins of its own."""
    references, others = scorable_references(datasets[0], split), set[str]()
    ours = _by_id(references)
    for dataset, run in dict(zip(datasets[1:], runs[1:], strict=True)).items():
        theirs = references if dataset is datasets[0] else dataset_references(dataset, split)
        its = _by_id(theirs)
        shared, others = ours.keys() & its.keys(), others | (ours.keys() ^ its.keys())
        if len(shared) < max(len(ours), len(its)) / 2 or any(ours[n] != its[n] for n in shared):
            cause = f"have different {split} images or references"
        elif theirs.tokenizer.kind != references.tokenizer.kind:
            cause = f"count {references.tokenizer.kind} and {theirs.tokenizer.kind} tokens"
        else:
            continue
        raise UserError(
            f"The datasets of {runs[0].folder} and {run.folder} {cause}, so their scores do not "
            "compare. Name one dataset to score all runs on with --data."
        )
    if others:
        log.warning(f"Left out: {len(others):,} images that only some runs have in {split}.")
    return references.without(others)


def scorable_references(dataset: Dataset, split: str) -> References:
    references = dataset_references(dataset, split)
    if len(references.images) < 2:
        raise UserError(
            f"{dataset.path} has too few images with captions in split {split}. "
            "Choose another --split."
        )
    return references


def _by_id(references: References) -> dict[str, list[str]]:
    return {str(image.id): sorted(image.captions) for image in references.images}
