"""Gathers the images of all captions files into one tidy list."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UserError, log
from input_pipeline.readers import tfds_captions
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.tables.columns import ColumnNames
from input_pipeline.readers.tables.entries import read_entries
from input_pipeline.readers.validation import caption_words
from input_pipeline.text.tokenizer import WORDS, Tokenizer

# RL batches are padded to the most references that any image has. Real data has up to 50.
MAX_CAPTIONS = 256
_SINGLE_WORD_SHARE = 0.9


def read_captions(
    files: Sequence[str],
    encoding: str,
    names: ColumnNames,
    report: ReadingReport,
    tokenizer: Tokenizer = WORDS,
) -> list[CaptionedImage]:
    """`files` are paths, or tfds:NAME."""
    distinct: dict[CaptionedImage, CaptionedImage] = {}
    for file in files:
        for entry in _read_file(file, encoding, names, report):
            if distinct.setdefault(entry, entry) is not entry:
                report.leave_out("exact repeats of an image's entry", entry)
    _check_repeats(list(distinct))
    return [_tidied(entry, tokenizer, report) for entry in distinct]


def read_captions_files(
    files: Sequence[str], options: ReadingOptions, report: ReadingReport
) -> list[CaptionedImage]:
    names = ColumnNames(options.image_column, options.caption_column)
    images = read_captions(files, options.encoding, names, report)
    names.check_found(", ".join(files))
    return images


def read_split_list(
    path: Path, options: ReadingOptions, report: ReadingReport
) -> list[CaptionedImage]:
    names = ColumnNames(options.image_column, role="splits")
    return read_entries(path, options.encoding, names, report).images


def _read_file(
    file: str, encoding: str, names: ColumnNames, report: ReadingReport
) -> list[CaptionedImage]:
    if file.startswith(tfds_captions.PREFIX):
        return list(tfds_captions.read_tfds(file.removeprefix(tfds_captions.PREFIX)))
    images = read_entries(Path(file).expanduser(), encoding, names, report).images
    captions = [caption for image in images for caption in image.captions if caption]
    single = sum(caption.isascii() and " " not in caption for caption in captions)
    if single > _SINGLE_WORD_SHARE * len(captions):
        log.warning(
            f"warning: {single:,} of the {len(captions):,} captions of {file} are single words "
            f"({captions[0]:.40}). Check that the column holds sentences, not labels or tokens."
        )
    joined = [caption for caption in captions if "|" in caption or "<sep>" in caption]
    if len(joined) > len(captions) / 2:
        log.warning(
            f"warning: {len(joined):,} of the {len(captions):,} captions of {file} may be several "
            f"joined ({joined[0]:.60}). Each is read as one: give a row to each caption."
        )
    return images


def _check_repeats(entries: Sequence[CaptionedImage]) -> None:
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


def _tidied(image: CaptionedImage, tokenizer: Tokenizer, report: ReadingReport) -> CaptionedImage:
    """Put each caption on one line, and drop those that have no words."""
    captions = []
    for caption in image.captions:
        try:
            if caption_words(caption, tokenizer):
                captions.append(" ".join(caption.split()))
                if "\n" in caption:
                    report.count("captions whose line breaks became spaces")
            else:
                report.leave_out("empty captions", image)
        except ValueError as error:
            report.bad_row(f"{image}: {error}")
    if len(captions) > MAX_CAPTIONS:
        raise UserError(
            f"{image} has {len(captions):,} captions, past the limit of {MAX_CAPTIONS}. "
            "Check that --image-column names the image, or keep fewer."
        )
    return dataclasses.replace(image, captions=tuple(captions))
