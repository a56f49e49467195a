"""Train through cross-entropy and REINFORCE, or resume; then score the validation split."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caption_core.commands.families import add_family_flag
from input_pipeline import UserError
from input_pipeline.errors import log
from input_pipeline.process import tune_process

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from caption_core.family import Family

# A host that hears nothing from another for this long exits.
_HEARTBEAT_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="PATH_OR_NAME", help="a recipe; not needed to resume a --workdir")
    add_family_flag(parser)
    add_override_flag(parser, "data.path=DATASET")
    add("--workdir", metavar="RUN", help="the run's folder (runs/<recipe>)")
    add("--encoder", metavar="DIR", help="a copy of the dataset's encoder, in place of a download")
    add("--distributed", action="store_true", help="train across hosts; run it on each")
    add("--coordinator", metavar="HOST:PORT", help="for --distributed, outside Slurm and TPU pods")
    add("--process-count", type=int, metavar="N", help="with --coordinator")
    add("--process-id", type=int, metavar="K", help="with --coordinator; 0 is on that host")


def add_override_flag(parser: argparse.ArgumentParser, example: str) -> None:
    """For the help. `run_verb` reads these flags itself."""
    text = f"change a setting, as in --config.{example}"
    parser.add_argument("--config.KEY", dest="overrides", metavar="VALUE", help=text)


def override(args: argparse.Namespace, config: "ConfigDict") -> None:
    from caption_core.config import settings

    changes = {k: parse_value(k, text, settings.key_type(config, k)) for k, text in args.overrides}
    settings.assign(config, changes)


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.family import get_config
    from caption_core.runs.folder import RunFolder
    from caption_core.runtime.devices import is_lead_host
    from caption_core.training.trainer import closing_text, train_and_evaluate

    if args.config:
        config = get_config(args.config, family=family)
    elif args.workdir and RunFolder(args.workdir).has_begun:
        config = RunFolder(args.workdir).config(family)
    else:
        raise UserError("Name a recipe with --config, or with --workdir a run that has begun.")
    override(args, config)
    _join_other_hosts(args)
    tune_process(share_accelerator=False)
    if not is_lead_host():
        log.setLevel(logging.ERROR)
    workdir = args.workdir or Path("runs") / Path(args.config).stem
    _, evaluation = train_and_evaluate(
        config, workdir, family, args.callbacks, encoder=args.encoder
    )
    if is_lead_host():
        print(closing_text(evaluation))


def parse_value(key: str, text: str, kind: type) -> Any:
    if kind is list:
        return [word.strip() for word in text.split(",") if word.strip()]
    if kind is not str and text.lower() == "none":
        return None
    try:
        return {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise UserError(f"{key} is {text!r}. It must be {wanted}.") from None


def _join_other_hosts(args: argparse.Namespace) -> None:
    import jax

    given = [value is not None for value in (args.coordinator, args.process_count, args.process_id)]
    if any(given) and not (all(given) and args.distributed):
        raise UserError(
            "--coordinator, --process-count and --process-id go together, and with --distributed."
        )
    if not args.distributed:
        return
    # JAX's own handler would swallow a SIGTERM that came before the training loop's.
    jax.config.update("jax_enable_preemption_service", False)
    on_loopback = (args.coordinator or "").startswith(("127.", "localhost:", "[::1]"))
    try:
        jax.distributed.initialize(
            args.coordinator,
            args.process_count,
            args.process_id,
            cluster_detection_method="deactivate" if args.coordinator else None,
            # A host's own name may resolve to loopback, so only that is bound as given.
            coordinator_bind_address=args.coordinator if on_loopback else None,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except ValueError as error:
        raise UserError(
            f"--distributed found no cluster ({error}). Outside Slurm and TPU pods, also pass "
            "--coordinator, --process-count and --process-id."
        ) from None
