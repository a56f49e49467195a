"""Gathers the images of all captions files into one tidy list."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers import tfds_captions
from input_pipeline.readers.folders import Folder
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import Photo
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.reviewed import Reviewed, whole_path
from input_pipeline.readers.sources import open_tables
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.entries import Entries, entries_of
from input_pipeline.text.tokenizer import WORDS

# RL batches are padded to the most references that any image has. Real data has up to 50.
MAX_CAPTIONS = 256
_SINGLE_WORD_SHARE = 0.9


class Gathered(NamedTuple):
    images: list[CaptionedImage]
    found: set[str | None]  # which of the columns that the user named some file has
    photo_of: Mapping[str, Photo]  # those inside the files, by the images' file names
    reviewed: Reviewed  # whose photos `images` may list too


def read_captions_files(
    files: Sequence[str], options: ReadingOptions, report: ReadingReport
) -> list[CaptionedImage]:
    """`files` are paths, or tfds:NAME."""
    wanted = Wanted(options.image_column, options.caption_column, facts=options.facts)
    gathered = gather(files, wanted, options, report)
    check_found(options, gathered.found, files)
    images = [*gathered.images, *(image for image in gathered.reviewed.values() if image.captions)]
    check_repeats(images)
    return images


def read_split_list(
    path: Path, options: ReadingOptions, report: ReadingReport
) -> list[CaptionedImage]:
    return read_entries(path, Wanted(options.image_column, role="names"), options, report).images


def read_entries(
    path: Path, wanted: Wanted, options: ReadingOptions, report: ReadingReport
) -> Entries:
    """Of one file or folder, as they stand there."""
    tables = open_tables([path], wanted, options, report)
    first, *others = (entries_of(table, where, wanted, options, report) for where, table in tables)
    images = [image for file in (first, *others) for image in file.images]
    return first._replace(images=images, found=first.found.union(*(file.found for file in others)))


def gather(
    files: Sequence[str],
    wanted: Wanted,
    options: ReadingOptions,
    report: ReadingReport,
    of_photos: Sequence[Folder] = (),
) -> Gathered:
    """`of_photos` are the folders among `files`, where those are to give their own captions."""
    images, found, photo_of = [], set(), dict[str, Photo]()
    reviewed: dict[Path, CaptionedImage] = {}  # a later review of a photo replaces an earlier one
    paths = [Path(f).expanduser() for f in files if not f.startswith(tfds_captions.PREFIX)]
    for where, table in open_tables(paths, wanted, options, report, of_photos):
        entries = entries_of(table, where, wanted, options, report)
        if entries.is_reviewed:
            for image in entries.images:
                lines = (re.sub(r"\s*[\n\t]\s*", " ", caption) for caption in image.captions)
                captions = tuple(filter(WORDS.split, lines))
                if any(image.captions) and not captions:
                    report.leave_out("empty captions", image)
                place = whole_path(Path(where).parent / image.file_name.replace("\\", "/"))
                reviewed[place] = dataclasses.replace(image, captions=captions)
        else:
            _check_captions(entries.images, where, wanted, options)
            images += entries.images
        found |= entries.found
        photo_of |= entries.photo_of
    for file in files:
        if file.startswith(tfds_captions.PREFIX):
            images += tfds_captions.read_tfds(file.removeprefix(tfds_captions.PREFIX))
    distinct: dict[CaptionedImage, CaptionedImage] = {}
    for image in images:
        if distinct.setdefault(image, image) is not image:
            report.leave_out("exact repeats of an image's entry", image)
    check_repeats(distinct)
    tidied = [_tidied(image, options, report) for image in distinct]
    return Gathered(tidied, found, photo_of, reviewed)


def check_found(options: ReadingOptions, found: set[str | None], files: Sequence[object]) -> None:
    for what, given in (("image", options.image_column), ("caption", options.caption_column)):
        if given is not None and given not in found:
            raise UserError(
                f"{some_of(files)} has no column {given!r}. Check --{what}-column, or leave it out."
            )
    if absent := [repr(name) for name in options.facts if name not in found]:
        raise UserError(
            f"{some_of(files)} has no column {some_of(absent)}. Name others with --facts, or to "
            "fit without any, pass --facts none."
        )


def _check_captions(
    images: Sequence[CaptionedImage], file: str, wanted: Wanted, options: ReadingOptions
) -> None:
    captions = [caption for image in images for caption in image.captions if caption]
    single = sum(caption.isascii() and " " not in caption for caption in captions)
    is_listed = len(captions) > 2 * len(images) and wanted.caption is None
    if is_listed and single > _SINGLE_WORD_SHARE * len(captions):
        raise UserError(
            f"{file}: the captions are single words ({some_of(captions, 3)}), which may be tags or "
            f"tokens. Name a column of sentences with {wanted.caption_flag}, or name this one."
        )
    for separator in () if options.caption_separator else ("|", "<sep>"):
        if len(joined := [c for c in captions if separator in c]) > len(captions) / 2:
            raise UserError(
                f"{file}: {joined[0]!r:.80} could be several captions, or one. Say which with "
                f"--caption-separator '{separator}' or --caption-separator none."
            )


def check_repeats(entries: Collection[CaptionedImage]) -> None:
    for field, what in (("id", "id"), ("file_name", "file name")):
        seen: dict[object, CaptionedImage] = {}
        for entry in entries:
            first = seen.setdefault(getattr(entry, field), entry)
            if first is entry:
                continue
            if first.file_name == entry.file_name and first.split != entry.split:
                raise in_two_splits(entry, first.split, first.where, entry.split)
            raise UserError(
                f"{entry}: its {what} is repeated from {first.where}. "
                "Give each image one id, one file name and one captions file."
            )


def in_two_splits(image: object, split: str, where: object, other_split: str) -> UserError:
    return UserError(
        f"{image} is in split {other_split or 'none'} here, and in {split or 'none'} at {where}. "
        "Keep it in one, or scores would count images that the model was trained on."
    )


def _tidied(
    image: CaptionedImage, options: ReadingOptions, report: ReadingReport
) -> CaptionedImage:
    """Put each caption on one line, and drop those that have no words."""
    captions = []
    for cell in image.captions:
        for caption in options.captions_in(cell):
            if not WORDS.split(caption):
                report.leave_out("empty captions", image)
                continue
            captions.append(" ".join(caption.split()))
            if "\n" in caption:
                report.count("captions whose line breaks became spaces")
    if len(captions) > MAX_CAPTIONS:
        raise UserError(
            f"{image} has {len(captions):,} captions, past the limit of {MAX_CAPTIONS}. "
            "Check that --image-column names the image, or keep fewer."
        )
    return dataclasses.replace(image, captions=tuple(captions))
