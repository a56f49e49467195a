"""Score a system's captions against reference captions."""

import argparse
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from caption_core.commands.flags import add_scoring_flags, check_new_files
from input_pipeline import flags
from input_pipeline.data.schema import ASSETS_FOLDER, Schema
from input_pipeline.errors import UserError, command_line
from input_pipeline.json_files import write_json
from input_pipeline.readers.image_names import MATCH_BY
from input_pipeline.readers.records import SPLITS
from input_pipeline.text.tokenizer import KINDS, Tokenizer


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m caption_core.score", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("--references", required=True, type=Path, metavar="FILE", help="captions, or a dataset")
    add("--results", required=True, type=Path, metavar="FILE", help="a caption for each image")
    add_scoring_flags(parser)
    add("--tokens", choices=KINDS, help="what to split captions into (words, or a dataset's own)")
    add("--idf", type=Path, metavar="REFERENCES", help="take CIDEr's word weights from this set")
    add("--split", choices=SPLITS, help="by default, the one that the results are of")
    add("--subset", action="store_true", help="allow missing and extra images, and score the rest")
    add("--decoding", default="", metavar="TEXT", help="for the signature, such as beam3")
    flags.add_reading_flags(parser, MATCH_BY)
    add("--reference-column", metavar="NAME|N", help="the references' column of captions")
    args = parser.parse_args(argv)
    with command_line():
        _run(args)


def _run(args: argparse.Namespace) -> None:
    # Here, so that --help is quick.
    from caption_core.scoring.caption_files import CaptionFiles
    from caption_core.scoring.java import java_version
    from caption_core.scoring.pairing import captions_of, references_for
    from caption_core.scoring.references import References
    from caption_core.scoring.scorecard import score_captions
    from input_pipeline.readers.tables.columns import ColumnNames

    check_new_files("--per-image", args.per_image)
    if args.official:
        java_version()
    columns, tokenizer = ColumnNames(args.image_column, args.caption_column), _tokenizer(args)
    files = CaptionFiles(args.encoding, columns, args.reference_column, args.match_by, tokenizer)
    (images, *idf_images), systems = files.read(
        [path for path in (args.references, args.idf) if path],
        [path for path in (args.results, args.baseline) if path],
    )
    references = references_for(systems, images, args.split, args.subset)
    references = dataclasses.replace(references, tokenizer=tokenizer)
    idf = None
    if args.idf:
        idf = References([image for image in idf_images[0] if image.captions], "all")
        if not idf.images:
            raise UserError(f"{args.idf} has no captions. Give --idf a file of references.")
    scorecard = score_captions(
        captions_of(systems[0], references),
        references,
        baseline=captions_of(systems[1], references) if args.baseline else None,
        official=args.official,
        decoding=args.decoding,
        idf=idf,
    )
    print(json.dumps(scorecard.document(), indent=1) if args.json else scorecard)
    if args.per_image:
        args.per_image.parent.mkdir(parents=True, exist_ok=True)
        write_json(args.per_image, scorecard.per_image)


def _tokenizer(args: argparse.Namespace) -> Tokenizer:
    if not args.tokens and (args.references / ASSETS_FOLDER).is_dir():
        return Schema.load(args.references).vocabulary.tokenizer
    return Tokenizer(args.tokens or "words")


if __name__ == "__main__":
    main()
