"""Caption photos, or folders of them, and say which are unlike the training photos."""

import argparse
import collections
import contextlib
import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from caption_core.commands import row_files, sidecars
from caption_core.commands.flags import add_decoding_flags, constraint_options
from caption_core.commands.row_files import Row
from input_pipeline import Example, UserError
from input_pipeline.errors import log
from input_pipeline.flags import path, positive
from input_pipeline.outputs import new_file
from input_pipeline.readers.facts import read_facts
from input_pipeline.readers.options import ReadingOptions, add_table_flags
from input_pipeline.readers.photo_files import list_photos

if TYPE_CHECKING:
    from caption_core.captioner import Captioner
    from caption_core.family import Family

_SEARCH_FLAGS = ("beam_size", "length_penalty", "consensus")
_SAMPLING_FLAGS = ("temperature", "top_p", "seed")
# A killed command's rows are kept if it is run again with only these changed.
_IDLE_FLAGS = ("photos", "out", "json", "batch_size", "detector", "encoder", "callbacks")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", nargs="*", type=path, metavar="PHOTO_OR_FOLDER")
    add_decoding_flags(parser)
    add("--facts-file", type=path, metavar="TABLE", help="what you know of these photos")
    add("--prompt", metavar="TEXT", help="what to ask a pretrained model; {column} is a fact")
    add("--max-words", type=positive, metavar="N", help="the most words in a caption")
    add("--lead", default="", metavar="TEXT", help="to put before each finished caption")
    add("--prefix", default="", metavar="TEXT", help="the words that every caption starts with")
    add("--samples", type=positive, metavar="N", help="draw N captions a photo, with no search")
    add("--temperature", type=float, metavar="T", help="of the samples: lower is safer (1)")
    add("--top-p", type=float, metavar="P", help="sample among the top words that add up to P (1)")
    add("--seed", type=int, metavar="S", help="of the samples (0)")
    add("--json", action="store_true", help="print a row of JSON for each photo")
    add("--out", type=path, metavar="FILE", help="a new NAME.csv or NAME.jsonl for them")
    add(
        "--sidecars",
        nargs="?",
        const="skip",
        metavar="skip|overwrite",
        help="write NAME.txt beside each photo; what to do where one exists (skip)",
    )
    add("--match", action="store_true", help="add how well each caption agrees with its photo")
    add("--batch-size", type=positive, metavar="N", help="photos read at once (4; 32 on a GPU)")
    add("--detector", metavar="DIR", help="a copy of the run's detector, in place of a download")
    add_table_flags(parser, "reading --facts-file")


def run(args: argparse.Namespace, family: "Family") -> None:
    from caption_core.captioner import PHOTOS_AT_ONCE, load

    _check_search_or_sampling(args)
    kind = args.out and row_files.format_of(args.out)
    photos, kept = _photos(args)
    if not photos:
        return
    counts = collections.Counter[str]()
    with contextlib.ExitStack() as outputs:
        file = args.out and outputs.enter_context(new_file(args.out, resume=True))
        own = {"consensus": args.consensus, "detector": args.detector, "encoder": args.encoder}
        captioner = load(args.workdir, args.stage, family=family, **own)
        facts, of_facts = None, captioner.briefing.columns(args.prompt)
        if args.facts_file:
            reading = ReadingOptions(args.encoding, args.image_column, match_by=args.match_by)
            facts = read_facts(args.facts_file, of_facts, photos, reading)

        def rows_from(start: int) -> Iterator[Row]:
            write = _writer(captioner, args, start // PHOTOS_AT_ONCE)
            rest = facts and facts[start:]
            rows = captioner.stream(photos[start:], write, args.match, args.batch_size, rest)
            bar = tqdm(rows, "photos", len(photos), False, initial=start, disable=None, delay=2)
            for photo, row in zip(photos[start:], bar, strict=True):
                if args.sidecars and "error" not in row:
                    texts = [line["caption"] for line in row_files.one_for_each_caption(row)]
                    if refusal := sidecars.write(photo, texts, args.sidecars == "overwrite"):
                        counts["unwritten"] += 1
                        with tqdm.external_write_mode():
                            log.warning(refusal)
                yield row

        if file:
            job = {name: value for name, value in vars(args).items() if name not in _IDLE_FLAGS}
            job["model"] = [captioner.config.to_dict(), captioner.fingerprint, captioner.step]
            job["model"] += [args.encoder] * (not args.workdir)  # which then names the model
            job["facts"] = facts and hashlib.sha256(json.dumps(facts).encode()).hexdigest()
            rows = row_files.resumed(file.parent, job, photos, rows_from, PHOTOS_AT_ONCE)
            columns = ["file", "caption", "familiar", "familiarity", *["match"] * args.match]
            columns += ["error", "cut", "confidence", "doubtful"]
            row_files.write_rows(file, _counted(rows, counts), columns, of_facts if facts else ())
        else:
            for row in _counted(rows_from(0), counts):
                _print(row, args.json)
        if file and counts["error"] == len(photos):
            file.unlink()
    if counts["error"] == len(photos) and not kept:
        raise UserError("No photo could be read. Give JPEG, PNG, WebP, TIFF or HEIC files.")
    if file:
        print(
            f"{args.out}: {counts['captions']:,} captions and {counts['error']:,} errors, as {kind}"
        )
    if counts["unknown"] and args.workdir:
        log.info(
            "This run cannot tell which photos are like its training photos: its dataset is tiny, "
            "or from an older release. A run on a newly prepared dataset can."
        )
    elif counts["unfamiliar"]:
        log.warning(
            f"{counts['unfamiliar']:,} of {len(photos):,} photos are unlike the training photos. "
            "Check their captions before you use them."
        )
    if counts["cut"]:
        limit = f"{captioner.config.data.max_words} {captioner.vocabulary.unit}"
        log.warning(
            f"{counts['cut']:,} of {counts['captions']:,} captions reached the limit of "
            f"{f'{args.max_words} words' if args.max_words else limit}, and may stop "
            "mid-sentence. For longer ones, give a larger --max-words."
        )
    if counts["unwritten"]:
        raise UserError(
            f"{counts['unwritten']:,} photos got no .txt, for the causes above. The others have "
            "theirs. Mend those, or write the captions to one file with --out."
        )


def _photos(args: argparse.Namespace) -> tuple[list[str], int]:
    """Those that need a caption, and how many keep their sidecars."""
    if args.sidecars not in (None, "skip", "overwrite"):  # as in: caption --sidecars photos/
        args.photos, args.sidecars = [path(args.sidecars), *args.photos], "skip"
    if not args.photos:
        raise UserError("Name the photos to caption, or folders of them.")
    photos = [photo for place in args.photos for photo in list_photos(place)]
    if args.sidecars:
        sidecars.check_distinct(photos)
    if args.sidecars != "skip":
        return photos, 0
    bare = [photo for photo in photos if not sidecars.exists(photo)]
    if kept := len(photos) - len(bare):
        log.info(f"{kept:,} photos keep the .txt that they have. --sidecars overwrite replaces it.")
    return photos if args.out or args.json else bare, kept


def _counted(rows: Iterable[Row], counts: collections.Counter[str]) -> Iterator[Row]:
    for row in rows:
        if "error" in row:
            counts["error"] += 1
            with tqdm.external_write_mode():
                log.warning(f"skipped {row['file']}: {row['error']}")
        else:
            for line in row_files.one_for_each_caption(row):
                counts.update(captions=1, cut=bool(line["cut"]))
            counts[{True: "familiar", False: "unfamiliar", None: "unknown"}[row["familiar"]]] += 1
        yield row


def _print(row: Row, as_json: bool) -> None:
    with tqdm.external_write_mode():
        if as_json:
            print(row_files.json_line(row), end="", flush=True)
        elif "error" not in row:
            match = f" (match {row['match']:.3f})" if "match" in row else ""
            for line in row_files.one_for_each_caption(row):
                print(f"{row['file']}: {line['caption']}{match}", flush=True)
                if line["cut"]:
                    log.warning(f"  cut: this caption of {row['file']} reached the length limit")
            if row["familiar"] is False:
                log.warning(f"  unfamiliar: {row['file']} is unlike the training photos")


def _given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _check_search_or_sampling(args: argparse.Namespace) -> None:
    for name in _given(args, _SEARCH_FLAGS if args.samples else _SAMPLING_FLAGS):
        flag = f"--{name.replace('_', '-')}"
        if args.samples:
            raise UserError(f"{flag} sets the search, and --samples does none. Leave one out.")
        raise UserError(f"{flag} applies only to samples. Add --samples N, or leave it out.")
    if args.match and args.samples:
        raise UserError("--match is for one caption a photo. Leave it or --samples out.")


def _writer(
    captioner: "Captioner", args: argparse.Namespace, first_group: int
) -> Callable[..., list[Row]]:
    options = _given(args, ("prefix", "prompt", "max_words", "lead")) | constraint_options(args)
    groups = itertools.count(first_group - 1)  # `stream` first calls with no group

    def sample(examples: list[Example], facts: Any) -> list[Row]:
        sampling = {"count": args.samples, "seed": 0, **_given(args, _SAMPLING_FLAGS)}
        group = next(groups)
        if examples:  # each group of photos gets random numbers of its own
            sampling["seed"] = (sampling["seed"] + group) % 2**32
        return captioner.sample_rows(examples, facts=facts, **sampling, **options)

    beam = {"beam_size": args.beam_size, "length_penalty": args.length_penalty}
    return sample if args.samples else functools.partial(captioner.caption_rows, **beam, **options)
