"""Caption a split with a run's best weights, and score the captions."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from caption_core.scoring.coco import score_table
from input_pipeline import UserError

if TYPE_CHECKING:
    from caption_core.evaluation import Evaluation
    from caption_core.family import Family

_CAPTIONS_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", required=True, action="append", metavar="RUN", help="repeat for an ensemble")
    add("--split", default="val", help="train, val (the default) or test")
    add("--data", metavar="DATASET", help="another dataset, or the run's own where it has moved")
    add("--stage", choices=["xe", "rl"], help="that stage's best weights, not the best of either")
    add("--beam-size", type=int, metavar="N", help="1 is greedy")
    add("--length-penalty", type=float, metavar="X", help="higher gives longer captions")
    add("--out", type=Path, metavar="FILE", help="a new file for the captions (RUN/eval/...)")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.captioner import load
    from caption_core.evaluation import evaluate, scores_file

    for path in (args.out, scores_file(args.out)) if args.out else ():
        if path.exists():
            raise UserError(f"{path} exists, and nothing is overwritten. Choose another --out.")
    captioner = load(args.workdir, args.stage, family=family)
    try:
        dataset = captioner.runs[0].open_dataset(args.data or captioner.config.data.path)
    except UserError as error:
        raise UserError(f"{error}\nIf the dataset has moved, name it with --data.") from None
    print_evaluation(
        evaluate(captioner, dataset, args.split, args.beam_size, args.length_penalty, args.out)
    )


def print_evaluation(evaluation: "Evaluation") -> None:
    dataset, facts = evaluation.dataset, evaluation.description
    for index, caption in zip(
        evaluation.images[:_CAPTIONS_SHOWN], evaluation.captions, strict=False
    ):
        print(f"{dataset.file_names[index]}: {caption}")
        for reference in dataset.captions(index)[:1]:
            print(f"{'reference':>{len(dataset.file_names[index])}}: {reference}")

    weights = f"{facts['stage']} step {facts['step']:,}"
    weights = f"an ensemble of {facts['runs']}" if facts["runs"] > 1 else weights
    search = f"beam {facts['beam_size']}, length penalty {facts['length_penalty']:g}"
    print(
        f"\n{facts['images']:,} {'synthetic ' * facts['synthetic']}{facts['split']} images; "
        f"{weights}; {search if facts['beam_size'] > 1 else 'greedy'}"
    )
    if not evaluation.scores:
        print(f"No scores: split {facts['split']} has no reference captions.")
    else:
        if facts["images_scored"] < facts["images"]:
            print(f"Scores are of the {facts['images_scored']:,} images that have references.")
        print(score_table(evaluation.scores))
    print(f"Captions: {evaluation.results_file}")
