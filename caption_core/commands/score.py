"""Score a system's captions against reference captions, or against their photos."""

import argparse
import contextlib
import dataclasses
import json
from typing import TYPE_CHECKING

from caption_core.commands.flags import add_scoring_flags
from input_pipeline.data.assets import Assets
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import UserError, log, some_of
from input_pipeline.flags import path
from input_pipeline.json_files import write_json
from input_pipeline.outputs import new_file
from input_pipeline.readers.options import ReadingOptions, add_reading_flags
from input_pipeline.readers.records import SPLITS
from input_pipeline.text.languages import choose_tokenizer, is_unsegmented
from input_pipeline.text.tokenizer import KINDS, Tokenizer

if TYPE_CHECKING:
    from caption_core.scoring.references import References
    from caption_core.scoring.scorecard import Matches, Scorecard


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--references", type=path, metavar="FILE", help="captions, or a dataset")
    add("--results", required=True, type=path, metavar="FILE", help="a caption for each image")
    add("--photos", type=path, metavar="FOLDER", help="add the match, which needs no references")
    add("--encoder", metavar="NAME|DIR", help="another SigLIP for the match, or a copy")
    add_scoring_flags(parser)
    add("--tokens", choices=KINDS, help="what to split captions into (chosen from the captions)")
    add("--idf", type=path, metavar="REFERENCES", help="take CIDEr's word weights from this set")
    add("--split", choices=SPLITS, help="by default, the one that the results are of")
    add("--subset", action="store_true", help="allow missing and extra images, and score the rest")
    add("--decoding", default="", metavar="TEXT", help="for the signature, such as beam3")
    add_reading_flags(parser)
    add("--reference-column", metavar="NAME|N", help="the references' column of captions")


def run(args: argparse.Namespace) -> None:
    if not (args.references or args.photos):
        raise UserError("Give --references, --photos or both.")
    needs = dict.fromkeys(["official", "idf", "split", "reference_column"], "references")
    for flag, other in (needs | {"encoder": "photos"}).items():
        if getattr(args, flag) and not getattr(args, other):
            raise UserError(f"--{flag.replace('_', '-')} needs --{other}.")
    with contextlib.ExitStack() as outputs:
        file = args.per_image and outputs.enter_context(new_file(args.per_image, "--per-image"))
        scorecard = _score(args)
        print(json.dumps(scorecard.document(), indent=1) if args.json else scorecard)
        if file:
            write_json(file, scorecard.per_image())


def _score(args: argparse.Namespace) -> "Scorecard":
    # Here, so that --help is quick.
    from caption_core.scoring.caption_files import read_scored_files
    from caption_core.scoring.java import java_version
    from caption_core.scoring.pairing import captioned_photos, photo_images, references_for
    from caption_core.scoring.references import References
    from caption_core.scoring.scorecard import Scorecard

    if args.official:
        java_version()
    photos = photo_images(args.photos) if args.photos else []
    files, systems = read_scored_files(
        [file for file in (args.references, args.idf) if file],
        [file for file in (args.results, args.baseline) if file],
        ReadingOptions.from_flags(args),
        args.reference_column,
        photos=photos,
    )
    if args.references:
        references = references_for(systems, files[0], args.split, args.subset)
    else:
        references = captioned_photos(systems, photos, args.subset)
    captions = [references.in_order(system.captions) for system in systems]
    texts = [text for texts in references.captions for text in texts] or captions[0]
    references = dataclasses.replace(references, tokenizer=_tokenizer(args, texts, *captions))
    idf = None
    if args.idf:
        idf = References([image for image in files[1] if image.captions], "all")
        if not idf.images:
            raise UserError(f"{args.idf} has no captions. Give --idf a file of references.")
    matches = args.photos and _matches(args, references, captions)
    return Scorecard(captions, references, args.official, args.decoding, idf, matches)


def _matches(
    args: argparse.Namespace, references: "References", systems: list[list[str]]
) -> "Matches":
    from caption_core.matching import PhotoMatch
    from caption_core.scoring.pairing import photos_of
    from caption_core.scoring.scorecard import Matches

    found, count = photos_of(references.images, args.photos), len(references.images)
    if missing := [image.file_name for n, image in enumerate(references.images) if n not in found]:
        raise UserError(f"{args.photos} lacks the photos {some_of(missing)}. Check --photos.")
    files = [found[n] for n in range(count)]
    matcher = PhotoMatch(args.encoder) if args.encoder else PhotoMatch()
    # In one call, which encodes each photo once.
    values = matcher(files * len(systems), [text for captions in systems for text in captions])
    return Matches(matcher.name, [values[n : n + count] for n in range(0, len(values), count)])


def _tokenizer(args: argparse.Namespace, *texts: list[str]) -> Tokenizer:
    """The flag's, a dataset's own, or one that suits the references and the results alike."""
    if args.tokens:
        return Tokenizer(args.tokens)
    if args.references and (args.references / ASSETS_FOLDER).is_dir():
        return Assets.of(args.references).schema().vocabulary.tokenizer
    deciding = next(filter(is_unsegmented, texts), texts[0])
    tokenizer, reasons = choose_tokenizer(deciding, sentence_ends=False)
    for reason in reasons:
        log.info(reason)
    return tokenizer
