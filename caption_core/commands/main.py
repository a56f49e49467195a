"""Parses a family's command line, and calls the verb."""

import argparse
import dataclasses
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caption_core.commands import caption, compare, evaluate, explain, export, fit, submit, train
from input_pipeline.errors import command_line
from input_pipeline.process import tune_process

if TYPE_CHECKING:
    from caption_core.family import Family

_VERBS = {
    "fit": fit,
    "train": train,
    "evaluate": evaluate,
    "compare": compare,
    "caption": caption,
    "explain": explain,
    "export": export,
    "submit": submit,
}


def main(
    family: "Family",
    argv: Sequence[str] | None = None,
    *,
    callbacks: Sequence[Callable[[dict[str, Any]], object]] = (),
) -> None:
    """The whole command line, with every verb, for a family of one's own.

    Args:
      family: The model to train and use.
      argv: The arguments, in place of the process's own.
      callbacks: As in `train`.
    """
    program = family.program or _running_program()
    family = dataclasses.replace(family, program=program)
    run_verb(program, f"Train and evaluate {family.name}.", lambda: family, argv, callbacks)


def _running_program() -> str:
    if spec := getattr(sys.modules["__main__"], "__spec__", None):
        return f"python -m {spec.name.removesuffix('.__main__')}"
    return f"python {shlex.quote(Path(sys.argv[0]).name)}"


def run_verb(
    program: str,
    description: str,
    family: Callable[[], "Family"],
    argv: Sequence[str] | None = None,
    callbacks: Sequence[Callable[[dict[str, Any]], object]] = (),
) -> None:
    """`family` is called only once the arguments are parsed, since it imports JAX."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv and argv[0].startswith("-") and argv[0] not in ("-h", "--help"):
        argv.insert(0, "train")
    parser = argparse.ArgumentParser(
        program, description=description, epilog=f"With no verb, it trains: {program} --config NAME"
    )
    verbs = parser.add_subparsers(dest="verb", required=True)
    for name, verb in _VERBS.items():
        verb.add_arguments(
            verbs.add_parser(name, help=verb.__doc__, description=verb.__doc__, allow_abbrev=False)
        )
    # Config keys are not known until the recipe is read, so they reach argparse as one option.
    args = parser.parse_args([part for word in argv for part in _expand(word)])
    args.callbacks = callbacks
    with command_line():
        chosen = family()
        if args.verb != "train":  # which must first join the other hosts
            tune_process()
        _VERBS[args.verb].run(args, chosen)


def _expand(word: str) -> list[str]:
    if not word.startswith("--config."):
        return [word]
    return [train.OVERRIDE, *word.removeprefix("--config.").split("=", 1)]
