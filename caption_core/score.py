"""Score a system's captions against reference captions."""

import argparse
import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from caption_core.commands.flags import add_scoring_flags
from input_pipeline.data.schema import ASSETS_FOLDER, Schema
from input_pipeline.errors import UserError, command_line, log
from input_pipeline.flags import path
from input_pipeline.json_files import write_json
from input_pipeline.outputs import new_file
from input_pipeline.readers.options import ReadingOptions, add_reading_flags
from input_pipeline.readers.records import SPLITS
from input_pipeline.text.languages import choose_tokenizer, is_unsegmented
from input_pipeline.text.tokenizer import KINDS, Tokenizer

if TYPE_CHECKING:
    from caption_core.scoring.scorecard import Scorecard


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m caption_core.score", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("--references", required=True, type=path, metavar="FILE", help="captions, or a dataset")
    add("--results", required=True, type=path, metavar="FILE", help="a caption for each image")
    add_scoring_flags(parser)
    add("--tokens", choices=KINDS, help="what to split captions into (chosen from the captions)")
    add("--idf", type=path, metavar="REFERENCES", help="take CIDEr's word weights from this set")
    add("--split", choices=SPLITS, help="by default, the one that the results are of")
    add("--subset", action="store_true", help="allow missing and extra images, and score the rest")
    add("--decoding", default="", metavar="TEXT", help="for the signature, such as beam3")
    add_reading_flags(parser)
    add("--reference-column", metavar="NAME|N", help="the references' column of captions")
    args = parser.parse_args(argv)
    with command_line(), contextlib.ExitStack() as outputs:
        file = args.per_image and outputs.enter_context(new_file(args.per_image, "--per-image"))
        scorecard = _score(args)
        print(json.dumps(scorecard.document(), indent=1) if args.json else scorecard)
        if file:
            write_json(file, scorecard.per_image)


def _score(args: argparse.Namespace) -> "Scorecard":
    # Here, so that --help is quick.
    from caption_core.scoring.caption_files import read_scored_files
    from caption_core.scoring.java import java_version
    from caption_core.scoring.pairing import captions_of, references_for
    from caption_core.scoring.references import References
    from caption_core.scoring.scorecard import score_captions

    if args.official:
        java_version()
    (images, *idf_images), systems = read_scored_files(
        [file for file in (args.references, args.idf) if file],
        [file for file in (args.results, args.baseline) if file],
        ReadingOptions.from_flags(args),
        args.reference_column,
    )
    references = references_for(systems, images, args.split, args.subset)
    captions = [captions_of(system, references) for system in systems]
    texts = [text for texts in references.captions for text in texts]
    references = dataclasses.replace(references, tokenizer=_tokenizer(args, texts, *captions))
    idf = None
    if args.idf:
        idf = References([image for image in idf_images[0] if image.captions], "all")
        if not idf.images:
            raise UserError(f"{args.idf} has no captions. Give --idf a file of references.")
    return score_captions(
        captions[0],
        references,
        baseline=captions[1] if args.baseline else None,
        official=args.official,
        decoding=args.decoding,
        idf=idf,
    )


def _tokenizer(args: argparse.Namespace, *texts: list[str]) -> Tokenizer:
    """The flag's, a dataset's own, or one that suits the references and the results alike."""
    if args.tokens:
        return Tokenizer(args.tokens)
    if (args.references / ASSETS_FOLDER).is_dir():
        return Schema.load(args.references).vocabulary.tokenizer
    deciding = next(filter(is_unsegmented, texts), texts[0])
    tokenizer, reasons = choose_tokenizer(deciding, sentence_ends=False)
    for reason in reasons:
        log.info(reason)
    return tokenizer


if __name__ == "__main__":
    main()
