"""Write and check the zip of captions that the COCO test server takes."""

import argparse
import re
from typing import TYPE_CHECKING

from caption_core.commands.flags import add_decoding_flags, constraint_options
from caption_core.scoring import submission
from input_pipeline import UserError
from input_pipeline.errors import log, some_of
from input_pipeline.flags import path
from input_pipeline.outputs import new_file

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_decoding_flags(parser)
    add = parser.add_argument
    add("--val", required=True, metavar="DATASET", help="one that holds all of val2014")
    add("--test", required=True, metavar="DATASET", help="one that holds all of test2014")
    add("--out", type=path, default="results.zip", metavar="FILE", help="a new file (results.zip)")
    add("--name", help="the method's, in the files' names (the family's)")


def run(args: argparse.Namespace, family: "Family") -> None:
    name = re.sub(r"[\W_]", "", family.name) if args.name is None else args.name
    if not re.fullmatch(r"[A-Za-z0-9-]+", name):
        raise UserError(f"--name is {name!r}. Use only letters, digits and hyphens.")
    with new_file(args.out) as file:
        captions = _captions(args, family)
        submission.write_submission(file, name, captions)
    for part, caption_of in captions.items():
        print(f"{submission.member_name(part, name)}: {len(caption_of):,} captions")
    faults = submission.check_ids(captions)
    if empty := [n for part in captions.values() for n, text in part.items() if not text.strip()]:
        faults.append(f"images {some_of(empty)} have empty captions")
    if faults:
        print(f"Do not upload {args.out}: {'; '.join(faults)}.")
    else:
        print(f"{args.out} is checked, and ready to upload as results.zip.")


def _captions(args: argparse.Namespace, family: "Family") -> dict[str, dict[int, str]]:
    from caption_core.captioner import load
    from caption_core.runs.trained_on import count_trained_on

    captioner = load(
        args.workdir, args.stage, family=family, consensus=args.consensus, encoder=args.encoder
    )
    options = {"beam_size": args.beam_size, "length_penalty": args.length_penalty}
    options |= constraint_options(args)
    datasets = {p: captioner.stored.open_dataset(vars(args)[p]) for p in submission.IMAGE_COUNTS}
    for dataset in datasets.values():
        captioner.schema.check_same_source(dataset.schema, captioner.inputs, dataset.path)
    images = {part: submission.server_images(dataset, part) for part, dataset in datasets.items()}
    for fault in submission.check_ids(images):
        log.warning(f"warning: {fault}. Prepare that dataset from all of its images.")

    captions = {}
    for part, index_of in images.items():
        if trained := count_trained_on(captioner.runs, datasets[part], list(index_of.values())):
            log.warning(
                f"warning: the model trained on {trained:,} of the {len(index_of):,} images of "
                f"{part}2014, so the server's {part} scores will not be those of held-out images."
            )
        texts = captioner.caption(datasets[part].read(list(index_of.values())), **options)
        captions[part] = dict(zip(index_of, texts, strict=True))
    return captions
