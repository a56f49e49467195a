"""The flags that several commands share."""

import argparse
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from input_pipeline.flags import json_path, path, positive
from input_pipeline.readers.options import ReadingOptions, add_table_flags

if TYPE_CHECKING:
    from caption_core.captioner import Captioner
    from caption_core.family import Family

TOKEN_VARIABLE = "TCIC_JAX_TOKEN"


def add_decoding_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", action="append", metavar="RUN", help="repeat for an ensemble")
    add("--encoder", metavar="MODEL", help="a copy of the run's encoder; with no run, the model")
    add("--stage", choices=["xe", "rl"], help="that stage's best weights, not the best of either")
    add("--beam-size", type=int, metavar="N", help="1 is greedy")
    add("--length-penalty", type=float, metavar="X", help="higher gives longer captions")
    add("--consensus", type=int, metavar="N", help="samples that rank the beam; 0 is none")
    add("--no-repeat-ngram-size", type=int, metavar="N", help="no N words twice; 0 allows any")
    add("--min-words", type=int, metavar="N", help="the fewest words in a caption")
    add(
        "--banned-words",
        nargs="+",
        action="extend",
        metavar="WORD",
        help="words, or phrases in quotes, that no caption holds",
    )


def constraint_options(args: argparse.Namespace) -> dict[str, Any]:
    """The constraints among the decoding flags, as keywords for a `Captioner`'s methods."""
    names = ("no_repeat_ngram_size", "min_words", "banned_words")
    return {name: getattr(args, name) for name in names}


def add_captioning_flags(parser: argparse.ArgumentParser) -> None:
    add_decoding_flags(parser)
    add = parser.add_argument
    add("--prompt", metavar="TEXT", help="what to ask a pretrained model; {column} is a fact")
    add("--max-words", type=positive, metavar="N", help="the most words in a caption")
    add("--lead", default="", metavar="TEXT", help="to put before each finished caption")
    add("--prefix", default="", metavar="TEXT", help="the words that every caption starts with")
    add("--detector", metavar="DIR", help="a copy of the run's detector, in place of a download")


def caption_options(args: argparse.Namespace) -> dict[str, Any]:
    names = ("prefix", "prompt", "max_words", "lead", "beam_size", "length_penalty")
    return given(args, names) | constraint_options(args)


def given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def captioner_of(args: argparse.Namespace, family: "Family") -> "Captioner":
    from caption_core.captioner import load

    copies = {"encoder": args.encoder, "detector": vars(args).get("detector")}
    return load(args.workdir, args.stage, family=family, consensus=args.consensus, **copies)


def model_of(captioner: "Captioner") -> list[Any]:
    """Changes when its captions may, so that no earlier ones are taken for this model's."""
    return [
        [m.config.to_dict(), m.fingerprint, m.best.stage, m.best.step, m.schema.sources]
        for m in captioner.members
    ] + [captioner.consensus]


def add_facts_flags(parser: argparse.ArgumentParser) -> None:
    text = "what you know of these photos"
    parser.add_argument("--facts-file", type=path, metavar="TABLE", help=text)
    add_table_flags(parser, "reading a table")


def reading_options(args: argparse.Namespace) -> ReadingOptions:
    return ReadingOptions(args.encoding, args.image_column, match_by=args.match_by)


def add_server_flags(parser: argparse.ArgumentParser, port: int) -> None:
    add = parser.add_argument_group("the server").add_argument
    add("--host", default="127.0.0.1", help="any but this machine's own needs a token (127.0.0.1)")
    add("--port", type=int, default=port, metavar="N", help=f"0 takes any that is free ({port})")
    add(
        "--token",
        default=os.environ.get(TOKEN_VARIABLE),
        help=f"that every request must bring (${TOKEN_VARIABLE}, or where needed a random one)",
    )
    add("--name", nargs="+", default=[], metavar="HOST", help="other names that clients call it by")


def add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--official", action="store_true", help="use Java's tokenizer, and add METEOR and SPICE")
    add("--baseline", type=path, metavar="FILE", help="other results, for a paired test")
    add(
        "--per-image",
        type=json_path,
        metavar="FILE",
        help="a new JSON file for each image's scores",
    )
    add("--json", action="store_true", help="print the scores as JSON")
