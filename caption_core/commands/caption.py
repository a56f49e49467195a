"""Caption photos, or folders of them, with a run that was trained on the output of extract."""

import argparse
import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from caption_core.commands.flags import add_decoding_flags, constraint_options
from caption_core.commands.row_files import Row, format_of, json_line, write_rows
from input_pipeline import Example, UserError
from input_pipeline.errors import log
from input_pipeline.flags import path, positive
from input_pipeline.outputs import new_file
from input_pipeline.readers.photo_files import Photo, find_photos, photo_at

if TYPE_CHECKING:
    from caption_core.captioner import Captioner
    from caption_core.family import Family
    from input_pipeline.photos.examples import Seen

_PHOTOS_AT_ONCE = 32  # are decoded and written together
_SEARCH_FLAGS = ("beam_size", "length_penalty", "consensus")
_SAMPLING_FLAGS = ("temperature", "top_p", "seed")

# From examples to each one's part of its row: its caption, or its samples.
Describe = Callable[[list[Example]], list[dict[str, Any]]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", nargs="+", type=path, metavar="PHOTO_OR_FOLDER")
    add_decoding_flags(parser)
    add("--prefix", default="", metavar="TEXT", help="the words that every caption starts with")
    add("--samples", type=positive, metavar="N", help="draw N captions a photo, with no search")
    add("--temperature", type=float, metavar="T", help="of the samples: lower is safer (1)")
    add("--top-p", type=float, metavar="P", help="sample among the top words that add up to P (1)")
    add("--seed", type=int, metavar="S", help="of the samples (0)")
    add("--json", action="store_true", help="print JSON Lines: file, and caption, samples or error")
    add("--out", type=path, metavar="FILE", help="a new NAME.csv or NAME.jsonl for them")
    add("--batch-size", type=positive, metavar="N", help="photos read at once (4; 32 on a GPU)")
    add("--detector", metavar="DIR", help="a copy of the run's detector, in place of a download")
    add("--encoder", metavar="DIR", help="a copy of its encoder")


def run(args: argparse.Namespace, family: "Family") -> None:
    _check_search_or_sampling(args)
    photos, counts = _find(args.photos), collections.Counter[str]()
    if not args.out:
        for row in _caption(photos, args, family, counts):
            with tqdm.external_write_mode():
                if args.json:
                    print(json_line(row), end="", flush=True)
                elif "error" not in row:
                    for caption in row["samples"] if args.samples else [row["caption"]]:
                        print(f"{row['file']}: {caption}", flush=True)
        return
    kind = format_of(args.out)
    with new_file(args.out) as file:
        write_rows(file, _caption(photos, args, family, counts), ["file", "caption", "error"])
    written = (len(photos) - counts["error"]) * (args.samples or 1)
    print(f"{args.out}: {written:,} captions and {counts['error']:,} errors, as {kind}")


def _caption(
    photos: list[Photo],
    args: argparse.Namespace,
    family: "Family",
    counts: collections.Counter[str],
) -> Iterator[Row]:
    from caption_core.captioner import load

    copies = {"detector": args.detector, "encoder": args.encoder}
    captioner = load(args.workdir, args.stage, family=family, consensus=args.consensus, **copies)
    describe = _describer(captioner, args)
    describe([])  # which refuses bad options before any photo is read
    seen = captioner.photo_reader.read(photos, args.batch_size)
    progress = tqdm(seen, "photos", len(photos), False, unit="photo", disable=None, delay=2)
    for row in _rows(describe, iter(progress)):
        if "error" in row:
            counts["error"] += 1
            with tqdm.external_write_mode():
                log.warning(f"skipped {row['file']}: {row['error']}")
        yield row
    if counts["error"] == len(photos):
        raise UserError("No photo could be read. Give JPEG, PNG, WebP, TIFF or HEIC files.")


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


def _given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _check_search_or_sampling(args: argparse.Namespace) -> None:
    for name in _given(args, _SEARCH_FLAGS if args.samples else _SAMPLING_FLAGS):
        flag = f"--{name.replace('_', '-')}"
        if args.samples:
            raise UserError(f"{flag} sets the search, and --samples does none. Leave one out.")
        raise UserError(f"{flag} applies only to samples. Add --samples N, or leave it out.")


def _describer(captioner: "Captioner", args: argparse.Namespace) -> Describe:
    options = {"prefix": args.prefix, **constraint_options(args)}
    calls = itertools.count()

    def search(examples: list[Example]) -> list[dict[str, Any]]:
        beam = {"beam_size": args.beam_size, "length_penalty": args.length_penalty}
        return [{"caption": text} for text in captioner.caption(examples, **beam, **options)]

    def sample(examples: list[Example]) -> list[dict[str, Any]]:
        sampling = {"count": args.samples, "seed": 0, **_given(args, _SAMPLING_FLAGS)}
        if examples:  # each group of photos gets random numbers of its own
            sampling["seed"] = (sampling["seed"] + next(calls)) % 2**32
        return [{"samples": texts} for texts in captioner.sample(examples, **sampling, **options)]

    return sample if args.samples else search


def _rows(describe: Describe, seen: Iterator["Seen"]) -> Iterator[dict[str, Any]]:
    while photos := list(itertools.islice(seen, _PHOTOS_AT_ONCE)):
        results = iter(describe([photo.example for photo in photos if photo.example is not None]))
        for photo in photos:
            yield {"file": photo.name, **({"error": photo.error} if photo.error else next(results))}
