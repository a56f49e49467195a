"""The flags that several commands share."""

import argparse
from typing import Any

from input_pipeline.flags import json_path, path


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
