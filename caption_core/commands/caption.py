"""Caption photos, or folders of them, with a run that was trained on the output of extract."""

import argparse
import contextlib
import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from caption_core.commands.flags import add_decoding_flags
from input_pipeline import UserError
from input_pipeline.errors import log
from input_pipeline.flags import path, positive
from input_pipeline.readers.photo_files import Photo, find_photos, photo_at

if TYPE_CHECKING:
    from caption_core.captioner import Captioner
    from caption_core.family import Family
    from input_pipeline.photos.examples import Seen

_PHOTOS_AT_ONCE = 32  # are decoded and written together


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", nargs="+", type=path, metavar="PHOTO_OR_FOLDER")
    add_decoding_flags(parser)
    add("--json", action="store_true", help="print JSON Lines: file, and caption or error")
    add("--out", type=path, metavar="FILE", help="write them to a new file instead")
    add("--batch-size", type=positive, metavar="N", help="photos read at once (4; 32 on a GPU)")
    add("--detector", metavar="DIR", help="a copy of the run's detector, in place of a download")
    add("--encoder", metavar="DIR", help="a copy of its encoder")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.captioner import load

    if args.out and args.out.exists():
        raise UserError(f"{args.out} exists, and nothing is overwritten. Choose another --out.")
    photos = _find(args.photos)
    copies = {"detector": args.detector, "encoder": args.encoder}
    captioner = load(args.workdir, args.stage, family=family, consensus=args.consensus, **copies)
    search = captioner.search_settings(args.beam_size, args.length_penalty)
    seen = captioner.photo_reader.read(photos, args.batch_size)

    failures = 0
    with contextlib.ExitStack() as opened:
        out = sys.stdout
        if args.out:
            args.out.parent.mkdir(parents=True, exist_ok=True)
            out = opened.enter_context(args.out.open("x", encoding="utf-8"))
        progress = tqdm(seen, "photos", len(photos), False, unit="photo", disable=None, delay=2)
        for row in _rows(captioner, iter(progress), *search):
            with tqdm.external_write_mode():
                if "error" in row:
                    failures += 1
                    log.warning(f"skipped {row['file']}: {row['error']}")
                if args.json or args.out:
                    print(json.dumps(row, ensure_ascii=False), file=out, flush=True)
                elif "caption" in row:
                    print(f"{row['file']}: {row['caption']}", flush=True)
    if failures == len(photos):
        raise UserError("No photo could be read. Give JPEG, PNG, WebP, TIFF or HEIC files.")
    if args.out:
        print(f"{args.out}: {len(photos) - failures:,} captions and {failures:,} errors")


def _find(places: Sequence[Path]) -> list[Photo]:
    photos: list[Photo] = []
    for place in places:
        if not place.exists():
            raise UserError(f"{place} does not exist. Give photos, or folders of them.")
        if not (files := find_photos(place) if place.is_dir() else [place]):
            raise UserError(
                f"{place} holds no photos, such as .jpg, .png or .heic. Check the path."
            )
        photos += map(photo_at, files)
    return photos


def _rows(
    captioner: "Captioner", seen: Iterator["Seen"], beam_size: int, length_penalty: float
) -> Iterator[dict[str, str]]:
    while photos := list(itertools.islice(seen, _PHOTOS_AT_ONCE)):
        examples = [photo.example for photo in photos if photo.example is not None]
        captions = captioner.caption(examples, beam_size=beam_size, length_penalty=length_penalty)
        for photo in photos:
            result = {"error": photo.error} if photo.error else {"caption": captions.pop(0)}
            yield {"file": photo.name, **result}
