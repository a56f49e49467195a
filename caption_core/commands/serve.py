"""Answer other programs with captions, over HTTP and in OpenAI's protocol."""

import argparse
import contextlib
from pathlib import PurePath
from typing import TYPE_CHECKING

from caption_core.commands import flags
from input_pipeline.errors import log

if TYPE_CHECKING:
    from caption_core.family import Family


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_captioning_flags(parser)
    flags.add_server_flags(parser, port=8000)


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.serving.api import api
    from caption_core.serving.batching import Batcher
    from caption_core.serving.server import Server

    with contextlib.closing(Server(args.host, args.port, args.token, args.name)) as server:
        batcher = Batcher(flags.captioner_of(args, family), flags.caption_options(args))
        log.info("Warming the model up.")
        batcher.warm_up()
        name = "+".join(PurePath(run).name for run in args.workdir or ()) or family.name
        token = f", with the token {server.token}" if server.token and not args.token else ""
        print(f"Serving {name} at {server.url}{token}", flush=True)
        server.run(api(batcher, name))
