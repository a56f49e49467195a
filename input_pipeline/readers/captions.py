"""Gathers the images of all captions files into one tidy list."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError, some_of
from input_pipeline.readers import tfds_captions
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import CaptionedImage, ReadingReport, split_in_name, split_named
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.entries import read_entries
from input_pipeline.text.tokenizer import WORDS

# RL batches are padded to the most references that any image has. Real data has up to 50.
MAX_CAPTIONS = 256
_SINGLE_WORD_SHARE = 0.9


class Gathered(NamedTuple):
    images: list[CaptionedImage]
    found: set[str | None]  # which of the columns that the user named some file has


def read_captions_files(
    files: Sequence[str], options: ReadingOptions, report: ReadingReport
) -> list[CaptionedImage]:
    """`files` are paths, or tfds:NAME."""
    gathered = gather(files, Wanted(options.image_column, options.caption_column), options, report)
    check_found(options, gathered.found, files)
    return gathered.images


def read_split_list(
    path: Path, options: ReadingOptions, report: ReadingReport
) -> list[CaptionedImage]:
    return read_entries(path, Wanted(options.image_column, role="names"), options, report).images


def gather(
    files: Sequence[str], wanted: Wanted, options: ReadingOptions, report: ReadingReport
) -> Gathered:
    distinct: dict[CaptionedImage, CaptionedImage] = {}
    found: set[str | None] = set()
    splits = _splits_of_files(files) if wanted.role == "captions" else [""] * len(files)
    for file, split in zip(files, splits, strict=True):
        if file.startswith(tfds_captions.PREFIX):
            images = list(tfds_captions.read_tfds(file.removeprefix(tfds_captions.PREFIX)))
        else:
            entries = read_entries(Path(file).expanduser(), wanted, options, report)
            images, found = entries.images, found | entries.found
            _check_captions(images, file, wanted, options)
        if split and not all(image.split for image in images):
            report.split_notes.append(f"{file} is {split}, by its name; --splits overrides that.")
        for image in images:
            entry = dataclasses.replace(image, split=image.split or split)
            if distinct.setdefault(entry, entry) is not entry:
                report.leave_out("exact repeats of an image's entry", entry)
    _check_repeats(distinct)
    return Gathered([_tidied(entry, options, report) for entry in distinct], found)


def check_found(options: ReadingOptions, found: set[str | None], files: Sequence[object]) -> None:
    for what, given in (("image", options.image_column), ("caption", options.caption_column)):
        if given is not None and given not in found:
            raise UserError(
                f"{some_of(files)} has no column {given!r}. Check --{what}-column, or leave it out."
            )


def split_of_path(path: Path) -> str:
    """By its own name, or as in train/metadata.csv by its folder's."""
    return split_in_name(path.name) or split_named(path.parent.name)


def _splits_of_files(files: Sequence[str]) -> list[str]:
    """Files that all have one split are a whole collection to be divided, unless called test."""
    splits = [split_of_path(Path(file)) for file in files]
    is_test = all(split_in_name(Path(file).name) == "test" for file in files)
    is_divided = len(set(splits)) > 1 and {"val", "test"} & set(splits)
    return splits if is_test or is_divided else [""] * len(files)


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


def _check_repeats(entries: Collection[CaptionedImage]) -> None:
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
    captions, between = [], options.caption_separator
    for cell in image.captions:
        for caption in cell.split(between) if between and between != "none" else [cell]:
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
