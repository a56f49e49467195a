"""Caption a split with a run's best weights, and score the captions."""

import argparse
import json
from typing import TYPE_CHECKING

from caption_core.commands.flags import add_decoding_flags, add_scoring_flags, constraint_options
from input_pipeline import Dataset, UserError
from input_pipeline.flags import json_path

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_decoding_flags(parser)
    add = parser.add_argument
    add("--split", default="val", help="train, val (the default) or test")
    add("--data", metavar="DATASET", help="another dataset, or the run's own where it has moved")
    add("--out", type=json_path, metavar="FILE", help="a new file for the captions (RUN/eval/...)")
    add("--n-best", type=int, metavar="N", help="also save each image's N best captions")
    add_scoring_flags(parser)
    add_yardstick_flags(parser)


def add_yardstick_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--yardsticks", action="store_true", help="score the nearest image and an annotator too")
    add("--diversity", action="store_true", help="words used, new captions, and self-BLEU")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.captioner import Captioner, load
    from caption_core.evaluation import evaluate
    from caption_core.runs.folder import is_on_hub
    from caption_core.runs.stored_model import StoredModel
    from caption_core.runs.trained_on import overlap

    if args.workdir:
        if is_on_hub(args.workdir[0]) and not args.out:
            raise UserError("A model on the Hub has no folder for its captions. Add --out FILE.")
        captioner = load(
            args.workdir, args.stage, family=family, consensus=args.consensus, encoder=args.encoder
        )
    elif args.data:
        untrained = StoredModel.published(family, args.encoder, Dataset(args.data).schema)
        captioner = Captioner([untrained], consensus=args.consensus)
    else:
        raise UserError("Name a run with --workdir, or for a pretrained model a --data.")
    try:
        dataset = captioner.stored.open_dataset(args.data)
    except UserError as error:
        raise UserError(f"{error}\nIf the dataset has moved, name it with --data.") from None
    is_replaced = not args.data and dataset.fingerprint != captioner.fingerprint
    if is_replaced and not overlap(captioner.runs[:1], dataset, args.split).is_known:
        raise UserError(
            f"{dataset.path} has changed since the run trained on it, and the run has no record "
            f"of its training images, which may now be in {args.split}. Restore the dataset, or "
            "if you know that they are not, name it with --data."
        )
    evaluation = evaluate(
        captioner,
        dataset,
        args.split,
        args.beam_size,
        args.length_penalty,
        args.out,
        official=args.official,
        baseline=args.baseline,
        per_image=args.per_image,
        n_best=args.n_best,
        yardsticks=args.yardsticks,
        diversity=args.diversity,
        constraints=captioner.constraints(**constraint_options(args)),
    )
    print(json.dumps(evaluation.document(), indent=1) if args.json else evaluation)
