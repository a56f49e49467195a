"""Parses the command line, finds the family that it is about, and calls the verb."""

import argparse
import dataclasses
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caption_core.commands import (
    caption,
    compare,
    evaluate,
    explain,
    export,
    fit,
    review,
    score,
    serve,
    submit,
    train,
)
from caption_core.commands.families import family_for
from input_pipeline import extract, inspect, prepare, train_relations, upload
from input_pipeline.errors import UserError, command_line
from input_pipeline.process import tune_process

if TYPE_CHECKING:
    from caption_core.family import Family

_VERBS = {
    "fit": fit,
    "train": train,
    "evaluate": evaluate,
    "compare": compare,
    "caption": caption,
    "review": review,
    "serve": serve,
    "explain": explain,
    "export": export,
    "submit": submit,
}
_VERBS_WITH_NO_MODEL = {
    "score": score,
    "extract": extract,
    "prepare": prepare,
    "inspect": inspect,
    "upload": upload,
    "train-relations": train_relations,
}


def tcic_jax_command(argv: Sequence[str] | None = None) -> None:
    run_verb("tcic-jax", "Train image captioners, and caption photos with them.", None, argv)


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
    family: Callable[[], "Family"] | None,
    argv: Sequence[str] | None = None,
    callbacks: Sequence[Callable[[dict[str, Any]], object]] = (),
    helps: Mapping[str, str] | None = None,
) -> None:
    """`family` is called only once the arguments are parsed, since it imports JAX.

    Without it, the family is that of the run or the recipe.
    `helps` has the family's own help for some flags, by "VERB --FLAG".
    """
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv and argv[0].startswith("-") and argv[0] not in ("-h", "--help"):
        argv.insert(0, "train")
    parser = argparse.ArgumentParser(
        program, description=description, epilog=f"With no verb, it trains: {program} --config NAME"
    )
    verbs = parser.add_subparsers(dest="verb", required=True)
    for name, verb in (_VERBS | _VERBS_WITH_NO_MODEL).items():
        own = verbs.add_parser(
            name, help=verb.__doc__, description=verb.__doc__, allow_abbrev=False
        )
        verb.add_arguments(own)
        for action in own._actions:
            action.help = (helps or {}).get(" ".join([name, *action.option_strings]), action.help)
            if family and action.dest == "family":  # the program has said which
                action.help = argparse.SUPPRESS
    with command_line():
        words, overrides = _without_overrides(argv)
        args = parser.parse_args(words)
        name = vars(args).pop("verb")
        if "overrides" in args:
            args.overrides = overrides
        elif overrides:
            raise UserError(
                f"{name} takes no --config.{overrides[0][0]}: a model's settings are made as "
                f"it is trained. Give that flag to fit or train, and use their --workdir here."
            )
        if name in _VERBS_WITH_NO_MODEL:
            _VERBS_WITH_NO_MODEL[name].run(args)
            return
        args.verb, args.callbacks = name, callbacks
        chosen = family() if family and not vars(args).get("family") else family_for(args)
        if "distributed" not in args:  # those verbs must first join the other hosts
            tune_process()
        _VERBS[name].run(args, chosen)


def _without_overrides(argv: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """The words for argparse, which cannot know a recipe's keys, and each --config.KEY's pair."""
    words, overrides, rest = [], [], iter(argv)
    for word in rest:
        if not word.startswith("--config."):
            words.append(word)
            continue
        key, equals, value = word.removeprefix("--config.").partition("=")
        if not equals and (value := next(rest, "--")).startswith("--"):
            raise UserError(f"{word} has no value. Give it as {word}=VALUE.")
        overrides.append((key, value))
    return words, overrides
