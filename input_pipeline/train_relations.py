"""Train a relation classifier on VRD or Visual Genome, for `prepare --relation-model`."""

import argparse
from pathlib import Path

import numpy as np

from input_pipeline import outputs
from input_pipeline.errors import UserError
from input_pipeline.flags import alone, path, positive
from input_pipeline.imports import require_flax
from input_pipeline.json_files import write_json
from input_pipeline.process import tune_process
from input_pipeline.readers import relation_annotations as annotations
from input_pipeline.readers.relation_annotations import Triplet, read_annotations

_HELD_OUT_SHARE = 0.1
# The prior is a table of labels by labels by predicates.
_MAX_LABELS, _MAX_PREDICATES = 200, 100
_MAX_TABLE = 10**8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files = f"{annotations.VRD_TRAIN}, {annotations.VISUAL_GENOME}, or the folder of either"
    add("--annotations", required=True, type=path, metavar="PATH", help=files)
    add("--out", required=True, type=path, metavar="DIR", help="a new folder")
    add("--test", type=path, metavar="FILE", help="to measure on (VRD's own, or a held-out tenth)")
    for name, limit in (("labels", _MAX_LABELS), ("predicates", _MAX_PREDICATES)):
        keep = f"keep the commonest ({limit})"
        add(f"--max-{name}", type=positive, default=limit, metavar="N", help=keep)
    add("--seed", type=positive, default=1, metavar="N", help="for the weights and batches (1)")


def run(args: argparse.Namespace) -> None:
    tune_process()
    with outputs.new_folder(args.out) as folder:
        summary = _train(args, folder)
    print(summary)


def _train(args: argparse.Namespace, folder: Path) -> str:
    require_flax()
    if args.max_labels**2 * args.max_predicates > _MAX_TABLE:
        raise UserError(
            f"--max-labels squared times --max-predicates is past the limit of {_MAX_TABLE:,}. "
            "Lower one of them."
        )
    training_file, test_file = _find_files(args.annotations, args.test)
    training = read_annotations(training_file)
    training, test = (training, read_annotations(test_file)) if test_file else _hold_out(training)
    from input_pipeline.relations.training import fit, measure

    model = fit(training, args.max_labels, args.max_predicates, args.seed)
    accuracy = {
        "labels and boxes": measure(model, test),
        "boxes alone": measure(model, test, hide_labels=True),
    }
    tested_on = test_file.name if test_file else "held-out images"
    triplets = sum(map(len, test))
    model.save(folder)
    scores = {given: shares._asdict() for given, shares in accuracy.items()}
    report = {"tested_on": tested_on, "triplets": triplets, "accuracy": scores}
    write_json(folder / "scores.json", report, indent=1)
    lines = [
        f"{args.out}: {len(model.labels):,} labels and {len(model.predicates):,} predicates, from "
        f"{sum(map(len, training)):,} triplets in {len(training):,} images",
        f"\nPredicate accuracy on the {triplets:,} triplets of {tested_on}:",
        f"{'given':<18}prior alone  classifier",
        *(f"{given:<18}{a.prior:>11.1%}{a.classifier:>12.1%}" for given, a in accuracy.items()),
        "\nA label that the model has never seen counts as unknown: the other label and the boxes "
        "then decide.",
    ]
    return "\n".join(lines)


def _find_files(given: Path, test: Path | None) -> tuple[Path, Path | None]:
    names = (annotations.VRD_TRAIN, annotations.VISUAL_GENOME)
    training = next((p for p in (given, *(given / name for name in names)) if p.is_file()), None)
    if training is None:
        cause = f"has no {' or '.join(names)}" if given.exists() else "does not exist"
        raise UserError(f"{given} {cause}. Check the path given to --annotations.")
    beside = training.with_name(annotations.VRD_TEST)
    if test is None and training.name == annotations.VRD_TRAIN and beside.is_file():
        return training, beside
    if test is not None and test.samefile(training):
        raise UserError(f"{test} is the training file. Give --test another, or leave it out.")
    return training, test


def _hold_out(images: list[list[Triplet]]) -> tuple[list[list[Triplet]], list[list[Triplet]]]:
    if len(images) < 2:
        raise UserError("One image cannot be both trained and measured on. Give more, or --test.")
    shuffled = [images[n] for n in np.random.default_rng(0).permutation(len(images))]
    held_out = max(1, round(_HELD_OUT_SHARE * len(images)))
    return shuffled[held_out:], shuffled[:held_out]


main = alone("input_pipeline.train_relations", __doc__, add_arguments, run)
if __name__ == "__main__":
    main()
