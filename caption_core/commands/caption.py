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

from caption_core.commands import beside_photos, flags, journals, row_files
from caption_core.commands.beside_photos import Place
from caption_core.commands.row_files import Row
from input_pipeline import Example, UserError
from input_pipeline.errors import log
from input_pipeline.flags import path, positive
from input_pipeline.hosts import HOST_FLAGS, Hosts, add_host_flags, joined
from input_pipeline.photos.batches import warn
from input_pipeline.readers.facts import read_captions_of, read_facts
from input_pipeline.readers.photo_files import list_photos

if TYPE_CHECKING:
    from caption_core.captioner import Captioner
    from caption_core.family import Family

_SEARCH_FLAGS = ("beam_size", "length_penalty", "consensus")
_SAMPLING_FLAGS = ("temperature", "top_p", "seed")
# A killed command's rows are kept if it is run again with only these changed.
_IDLE_FLAGS = {"photos", "out", "json", "batch_size", "detector", "encoder", "callbacks"}
_IDLE_FLAGS |= HOST_FLAGS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", nargs="*", type=path, metavar="PHOTO_OR_FOLDER")
    flags.add_captioning_flags(parser)
    flags.add_facts_flags(parser)
    add("--samples", type=positive, metavar="N", help="draw N captions a photo, with no search")
    add("--temperature", type=float, metavar="T", help="of the samples: lower is safer (1)")
    add("--top-p", type=float, metavar="P", help="sample among the top words that add up to P (1)")
    add("--seed", type=int, metavar="S", help="of the samples (0)")
    add("--json", action="store_true", help="print a row of JSON for each photo")
    add("--out", type=path, metavar="FILE", help="a new NAME.csv or NAME.jsonl for them")
    add("--match", action="store_true", help="add how well each caption agrees with its photo")
    add("--batch-size", type=positive, metavar="N", help="photos read at once (4; 32 on a GPU)")
    beside_photos.add_flags(parser)
    add_host_flags(parser)


def run(args: argparse.Namespace, family: "Family") -> None:
    _check_search_or_sampling(args)
    if args.distributed and not args.out:
        raise UserError("--distributed needs --out, where the hosts' rows come together.")
    with joined(args) as hosts:
        _caption(args, family, hosts)


def _caption(args: argparse.Namespace, family: "Family", hosts: Hosts) -> None:
    from caption_core.describing import PHOTOS_AT_ONCE

    kind = args.out and row_files.format_of(args.out)
    photos, places, kept = _photos(args)
    if args.captions:
        _copy_captions(args, photos, places, kept)
        return
    photos = [photo for photo in photos if args.out or args.json or photo not in kept]
    if not photos:
        return
    counts = collections.Counter[str]()
    with contextlib.ExitStack() as outputs:
        file = args.out and outputs.enter_context(hosts.new_file(args.out))
        captioner = flags.captioner_of(args, family)
        facts, of_facts = None, captioner.briefing.columns(args.prompt)
        if args.facts_file:
            facts = read_facts(args.facts_file, of_facts, photos, flags.reading_options(args))

        def rows_of(span: range) -> Iterator[Row]:
            write = _writer(captioner, args, span.start // PHOTOS_AT_ONCE)
            own, told = photos[span.start : span.stop], facts and facts[span.start : span.stop]
            rows = captioner.describer.rows(own, write, args.match, args.batch_size, told)
            bar = tqdm(rows, "photos", span.stop, False, initial=span.start, disable=None, delay=2)
            for photo, row in zip(own, bar, strict=True):
                if "error" in row:
                    warn(f"skipped {row['file']}: {row['error']}")
                else:
                    texts = [line["caption"] for line in row_files.one_for_each_caption(row)]
                    counts["unwritten"] += _leave(places, photo, texts)
                yield row

        if file:
            job = {name: value for name, value in vars(args).items() if name not in _IDLE_FLAGS}
            job["model"] = flags.model_of(captioner)
            job["facts"] = facts and hashlib.sha256(json.dumps(facts).encode()).hexdigest()
            rows = journals.all_rows(file.parent, job, photos, rows_of, PHOTOS_AT_ONCE, hosts)
            counts["unwritten"] = sum(hosts.gather(counts["unwritten"]))
            if not hosts.is_lead:
                return
            columns = ["file", "caption", "familiar", "familiarity", *["match"] * args.match]
            columns += ["error", "cut", "confidence", "doubtful"]
            row_files.write_rows(file, _counted(rows, counts), columns, of_facts if facts else ())
        else:
            for row in _counted(rows_of(range(len(photos))), counts):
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
    _check_written(counts["unwritten"])


def _photos(args: argparse.Namespace) -> tuple[list[str], list[Place], set[str]]:
    """All of them, where to leave their captions, and those that keep what they have there."""
    if args.sidecars not in (None, "skip", "overwrite"):  # as in: caption --sidecars photos/
        args.photos, args.sidecars = [path(args.sidecars), *args.photos], "skip"
    if not args.photos:
        raise UserError("Name the photos to caption, or folders of them.")
    photos = [photo for place in args.photos for photo in list_photos(place)]
    bare, places = set[str](), beside_photos.places(args)
    for place in places:
        place.check_distinct(photos)
        looked = tqdm(photos, "looking", leave=False, disable=None, delay=2)
        bare.update(lacking := [photo for photo in looked if not place.keeps(photo)])
        if kept := len(photos) - len(lacking):
            log.info(
                f"{kept:,} photos keep the {place.what} that they have. {place.flag} replaces it."
            )
    return photos, places, set(photos) - bare if places else set()


def _leave(places: Sequence[Place], photo: str, captions: Sequence[str]) -> bool:
    """Whether any of it failed."""
    refusals = list(filter(None, (place.write(photo, captions) for place in places)))
    for refusal in refusals:
        warn(refusal)
    return bool(refusals)


def _check_written(failures: int) -> None:
    if failures:
        raise UserError(
            f"{failures:,} photos got no caption left with them, for the causes above. The others "
            "have theirs. Mend those, or write the captions to one file with --out."
        )


def _copy_captions(
    args: argparse.Namespace, photos: list[str], places: list[Place], kept: set[str]
) -> None:
    if not places or args.workdir or args.out or args.json:
        raise UserError(
            "--captions needs --metadata or --sidecars, and takes no --workdir, --out or --json."
        )
    captions = read_captions_of(path(args.captions), photos, flags.reading_options(args))
    due = [photo for photo in captions if photo not in kept]
    failures = sum(_leave(places, photo, captions[photo]) for photo in tqdm(due, disable=None))
    print(f"{len(due) - failures:,} of {len(photos):,} photos got a caption from {args.captions}")
    _check_written(failures)


def _counted(rows: Iterable[Row], counts: collections.Counter[str]) -> Iterator[Row]:
    for row in rows:
        if "error" in row:
            counts["error"] += 1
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


def _check_search_or_sampling(args: argparse.Namespace) -> None:
    for name in flags.given(args, _SEARCH_FLAGS if args.samples else _SAMPLING_FLAGS):
        flag = f"--{name.replace('_', '-')}"
        if args.samples:
            raise UserError(f"{flag} sets the search, and --samples does none. Leave one out.")
        raise UserError(f"{flag} applies only to samples. Add --samples N, or leave it out.")
    for flag in ("match", "metadata") if args.samples else ():
        if getattr(args, flag):
            raise UserError(f"--{flag} is for one caption a photo. Leave it or --samples out.")


def _writer(
    captioner: "Captioner", args: argparse.Namespace, first_group: int
) -> Callable[..., list[Row]]:
    options = flags.caption_options(args)
    groups = itertools.count(first_group - 1)  # `stream` first calls with no group

    def sample(examples: list[Example], facts: Any) -> list[Row]:
        sampling = {"count": args.samples, "seed": 0, **flags.given(args, _SAMPLING_FLAGS)}
        group = next(groups)
        if examples:  # each group of photos gets random numbers of its own
            sampling["seed"] = (sampling["seed"] + group) % 2**32
        return captioner.sample_rows(examples, facts=facts, **sampling, **options)

    return sample if args.samples else functools.partial(captioner.caption_rows, **options)
