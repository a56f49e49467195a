"""Reads references and results from the user's files."""

import collections
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from caption_core.scoring.references import dataset_images
from input_pipeline import Dataset, UserError
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import log, some_of
from input_pipeline.readers.captions import Gathered, check_found, gather, read_entries
from input_pipeline.readers.image_names import NameMatcher
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.tables.columns import ColumnError, Wanted, is_id_head
from input_pipeline.readers.tables.entries import Entries
from input_pipeline.text.tokenizer import WORDS

_COMPARED_IMAGES = 200
_COPIED_SHARE = 0.9


class Results(NamedTuple):
    path: Path
    captions: dict[int | str, str]  # by the id that the references give the image
    unknown: list[str]  # the ids of images that they do not have


class _Strict(ReadingReport):
    """Skips no row, and says at once what `prepare` would keep for its summary."""

    def bad_row(self, problem: str) -> None:
        raise UserError(problem)

    def show(self, path: Path, used_as: str) -> None:
        for note in self.notes:
            log.info(note)
        for change, count in self.changed.items():
            log.info(f"{path}: {change}: {count:,}")
        for reason, places in self.left_out.items():
            log.warning(
                f"warning: {reason} are not used as {used_as}: {len(places):,} "
                f"({some_of(places, 3)})."
            )


def read_scored_files(
    references: Sequence[Path],
    results: Sequence[Path],
    options: ReadingOptions,
    reference_column: str | None = None,
    photos: Sequence[CaptionedImage] = (),
) -> tuple[list[list[CaptionedImage]], list[Results]]:
    """The images of each file of references, and the results as the first names them.

    With no references, the results are matched to `photos`.

    A column that `options` names is the results' if they have it. It then serves for references
    only where those are unclear without it.
    """
    tables = {path: _entries(path, options) for path in results}
    taken = {name for table in tables.values() for name in table.found}
    named = options.image_column, options.caption_column
    image, caption = (None if name in taken else name for name in named)
    read = []
    for path in references:
        try:
            read.append(_references(path, image, reference_column or caption, options))
        except ColumnError:
            column = reference_column or (caption if path in results else options.caption_column)
            read.append(_references(path, options.image_column, column, options))
    found = taken.union(*(file.found for file in read))
    check_found(options, found, [*results, *references])
    if reference_column and reference_column not in found:
        raise UserError(
            f"{references[0]} has no column {reference_column!r}. "
            "Check --reference-column, or leave it out."
        )
    images = read[0].images if read else photos
    systems = [_matched(path, tables[path], images, options) for path in results]
    return [file.images for file in read], systems


def read_results(path: Path, images: Sequence[CaptionedImage]) -> Results:
    """For a command with no flags for reading. The file may name `images` by id or by name."""
    options = ReadingOptions()
    try:
        return _matched(path, _entries(path, options), images, options)
    except UserError as error:
        if not re.search(r" --[a-z]", str(error)):
            raise
        raise UserError(
            f"{error}\nOnly `tcic-jax score` has such flags. Give this file to its "
            '--baseline, or save it as JSON like [{"image": "7.jpg", "caption": "a dog"}, ...].'
        ) from None


def _references(
    path: Path, image: str | None, caption: str | None, options: ReadingOptions
) -> Gathered:
    if (path / ASSETS_FOLDER).is_dir():
        return Gathered(dataset_images(Dataset(path)), set(), {}, {})
    report, wanted = _Strict(), Wanted(image, caption, "references", "--reference-column")
    gathered = gather([str(path)], wanted, options, report)
    report.show(path, "references")
    return gathered


def _entries(path: Path, options: ReadingOptions) -> Entries:
    report, wanted = _Strict(), Wanted(options.image_column, options.caption_column, "results")
    entries = read_entries(path, wanted, options, report)
    report.show(path, "results")
    return entries


def _matched(
    path: Path, entries: Entries, images: Sequence[CaptionedImage], options: ReadingOptions
) -> Results:
    captioned = [entry for entry in entries.images if entry.captions]
    _check_captions(path, captioned)
    report = _Strict()
    matcher = NameMatcher(images, options.match_by, report)
    # File names come first, as the program that wrote the results may have numbered them anew.
    entry_of, position_of = {entry.file_name: entry for entry in captioned}, {}
    has_both = any(entry.file_name != str(entry.id) for entry in captioned)
    if has_both and len(entry_of) == len(captioned) and options.match_by != "id":
        position_of = matcher.match(entry_of, path, says="name")
    if len(position_of) < len(captioned) / 2:
        report.notes.clear()
        entry_of = {str(entry.id): entry for entry in captioned}
        says = "id" if is_id_head(entries.columns.id[0]) else None
        position_of = matcher.match(entry_of, path, says)
    if not position_of:
        raise matcher.nothing_matches(entry_of, path)
    report.show(path, "results")
    caption_at = {position: entry_of[key].captions[0] for key, position in position_of.items()}
    others = [] if options.caption_column else entries.columns.others
    _check_not_references(path, caption_at, images, others)
    captions = {images[position].id: caption for position, caption in caption_at.items()}
    return Results(path, captions, [key for key in entry_of if key not in position_of])


def _check_captions(path: Path, entries: Sequence[CaptionedImage]) -> None:
    if not entries:
        raise UserError(
            f"{path} holds no captions that can be read. "
            'Give JSON like [{"image_id": 7, "caption": "a dog"}, ...].'
        )
    counts = collections.Counter(entry.id for entry in entries for _ in entry.captions)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise UserError(
            f"{path} has repeated image ids: {some_of(repeated)}. Keep one caption for each image."
        )
    if empty := [entry.id for entry in entries if not WORDS.split(entry.captions[0])]:
        log.warning(f"warning: {path} has empty captions, which score 0: images {some_of(empty)}.")


def _check_not_references(
    path: Path,
    caption_at: Mapping[int, str],
    images: Sequence[CaptionedImage],
    other_columns: Sequence[str],
) -> None:
    """A table often keeps the truth beside the prediction, under any names."""
    copied = [
        WORDS.split(caption) in map(WORDS.split, images[position].captions)
        for position, caption in itertools.islice(caption_at.items(), _COMPARED_IMAGES)
    ]
    if sum(copied) < _COPIED_SHARE * len(copied):
        return
    problem = f"the captions read from {path} are the references' own, word for word"
    if other_columns:
        raise UserError(
            f"It seems that {problem}. It also has {some_of(list(map(repr, other_columns)))}. "
            "Say which column to score with --caption-column."
        )
    log.warning(f"warning: {problem}. Check that they are a system's.")
