"""Gathers the images of all captions files into one tidy list."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers import tfds_captions
from input_pipeline.readers.columns import ColumnNames
from input_pipeline.readers.plain_text import numbered_lines, read_text
from input_pipeline.readers.recognise import caption_entries
from input_pipeline.readers.records import CaptionedImage, Report
from input_pipeline.readers.validation import caption_words

# RL batches are padded to the most references that any image has. Real data has up to 50.
MAX_CAPTIONS = 256


def read_captions(
    files: Sequence[str], encoding: str, names: ColumnNames, report: Report
) -> list[CaptionedImage]:
    """`files` are paths, or tfds:NAME."""
    entries = [entry for file in files for entry in _read_file(file, encoding, names, report)]
    _check_repeats(entries)
    return [_tidied(entry, report) for entry in entries]


def _read_file(
    file: str, encoding: str, names: ColumnNames, report: Report
) -> list[CaptionedImage]:
    if file.startswith(tfds_captions.PREFIX):
        return list(tfds_captions.read_tfds(file.removeprefix(tfds_captions.PREFIX)))
    path = Path(file).expanduser()
    text = read_text(path, encoding)
    entries = caption_entries(path, text, names, report)
    if entries is None and text.strip():
        _, line = next(numbered_lines(text))
        raise UserError(
            f"{path} is not captions JSON or a token file, and as a table it has no header that "
            f"is known: it starts with {line[:80]!r}. {names.advice()}"
        )
    if not entries:
        raise UserError(f"{path} lists no images that can be read. Check that it is whole.")
    return entries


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


def _tidied(image: CaptionedImage, report: Report) -> CaptionedImage:
    """Put each caption on one line, and drop those that have no words."""
    captions = []
    for caption in image.captions:
        try:
            if caption_words(caption):
                captions.append(" ".join(caption.split()))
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
