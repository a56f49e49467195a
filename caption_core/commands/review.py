"""Check and correct captions on a local page, for publishing and for the next fit."""

import argparse
import contextlib
import urllib.parse
from pathlib import Path
from typing import TYPE_CHECKING

from caption_core.commands import flags
from input_pipeline import UserError
from input_pipeline.errors import log
from input_pipeline.flags import path
from input_pipeline.readers.facts import read_facts
from input_pipeline.readers.photo_files import list_photos

if TYPE_CHECKING:
    from caption_core.family import Family

_MOST_PHOTOS = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", nargs="+", type=path, metavar="PHOTO_OR_FOLDER")
    add("--out", type=path, required=True, metavar="NAME.csv", help="is made, or carried on")
    flags.add_captioning_flags(parser)
    flags.add_facts_flags(parser)
    add("--facts", nargs="+", default=[], metavar="COLUMN", help="to keep, beside the model's own")
    flags.add_server_flags(parser, port=8001)


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.reviewing.decisions import open_decisions
    from caption_core.reviewing.drafts import Drafts
    from caption_core.reviewing.review import Review
    from caption_core.reviewing.routes import routes
    from caption_core.serving.server import Server

    if args.out.suffix.lower() != ".csv":
        raise UserError("A review is kept as a CSV. Give --out a name that ends in .csv.")
    if args.facts and not args.facts_file:
        raise UserError("--facts names columns of --facts-file. Give that table too.")
    photos = [photo for place in args.photos for photo in list_photos(place)]
    if len(photos) > _MOST_PHOTOS:
        raise UserError(f"A review takes up to {_MOST_PHOTOS:,} photos. Give one part at a time.")
    with (
        open_decisions(args.out, args.encoding) as decisions,
        contextlib.closing(Server(args.host, args.port, args.token, args.name)) as server,
    ):
        if server.token and not args.token:
            server.token = _first_token(decisions.scratch / "token", server.token)
        captioner, options = flags.captioner_of(args, family), flags.caption_options(args)
        captioner.caption([], **options)  # refuses bad ones
        columns = [*captioner.briefing.columns(args.prompt), *args.facts]
        facts = None
        if args.facts_file:
            facts = read_facts(args.facts_file, columns, photos, flags.reading_options(args))
        review = Review(photos, facts, decisions)
        with Drafts(review, captioner, options, flags.model_of(captioner)):
            query = f"?{urllib.parse.urlencode({'token': server.token})}" * bool(server.token)
            print(f"Open {server.url}/{query}", flush=True)
            log.info(f"Each decision is saved to {args.out} at once. Ctrl-C stops the page.")
            server.run(routes(review))


def _first_token(file: Path, new: str) -> str:
    """So that a phone's page carries on when the command is run again."""
    file.touch(0o600)
    if not file.read_text():
        file.write_text(new)
    return file.read_text()
