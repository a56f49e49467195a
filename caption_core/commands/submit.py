"""Write and check the zip of captions that the COCO test server takes."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from caption_core.commands.flags import add_decoding_flags, check_new_files, constraint_options
from caption_core.scoring import submission
from input_pipeline import UserError
from input_pipeline.errors import log
from input_pipeline.json_files import check_writable

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_decoding_flags(parser)
    add = parser.add_argument
    add("--val", required=True, metavar="DATASET", help="one that holds all of val2014")
    add("--test", required=True, metavar="DATASET", help="one that holds all of test2014")
    add("--out", type=Path, default="results.zip", metavar="FILE", help="a new file (results.zip)")
    add("--name", help="the method's, in the files' names (the family's)")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.captioner import load

    name = re.sub(r"[\W_]", "", family.name) if args.name is None else args.name
    if not re.fullmatch(r"[A-Za-z0-9-]+", name):
        raise UserError(f"--name is {name!r}. Use only letters, digits and hyphens.")
    check_new_files("--out", args.out)
    captioner = load(args.workdir, args.stage, family=family, consensus=args.consensus)
    beam_size, length_penalty = captioner.search_settings(args.beam_size, args.length_penalty)
    constraints = vars(captioner.constraints(**constraint_options(args)))
    datasets = {p: captioner.runs[0].open_dataset(vars(args)[p]) for p in submission.IMAGE_COUNTS}
    for dataset in datasets.values():
        captioner.schema.check_same_source(dataset.schema, captioner.inputs, dataset.path)
    images = {part: submission.server_images(dataset, part) for part, dataset in datasets.items()}
    for fault in submission.check_ids({part: list(ids) for part, ids in images.items()}):
        log.warning(f"warning: {fault}. Prepare that dataset from all of its images.")
    check_writable(args.out.parent)

    captions = {}
    for part, index_of in images.items():
        examples = [datasets[part][index] for index in index_of.values()]
        texts = captioner.caption(
            examples, beam_size=beam_size, length_penalty=length_penalty, **constraints
        )
        captions[part] = dict(zip(index_of, texts, strict=True))
    submission.write_submission(args.out, name, captions)
    for part, caption_of in captions.items():
        print(f"{submission.member_name(part, name)}: {len(caption_of):,} captions")
    if faults := submission.check_submission(args.out, name):
        print(f"Do not upload {args.out}: {'; '.join(faults)}.")
    else:
        print(f"{args.out} is checked, and ready to upload as results.zip.")
