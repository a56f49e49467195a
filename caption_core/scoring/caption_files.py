"""Reads references and results from the user's files."""

import collections
import contextlib
import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from caption_core.scoring.references import dataset_images
from input_pipeline import Dataset, UserError
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import log, some_of
from input_pipeline.readers.captions import read_captions
from input_pipeline.readers.image_names import Matcher
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.tables.columns import ColumnError, ColumnNames, is_id_head
from input_pipeline.readers.tables.entries import Entries, read_entries
from input_pipeline.readers.validation import caption_words
from input_pipeline.text.tokenizer import WORDS, Tokenizer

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


@dataclasses.dataclass(frozen=True)
class CaptionFiles:
    """How to read the files of one scoring.

    Attributes:
      encoding: Of text files.
      columns: What the user has named. It is for the results where they have such a column, and
        otherwise for the references.
      reference_column: The references' column of captions, where the two kinds of file differ.
      match_by: What the results call images by, if the user has said.
      tokenizer: Counts a caption's words.
    """

    encoding: str = "utf-8"
    columns: ColumnNames = dataclasses.field(default_factory=ColumnNames)
    reference_column: str | None = None
    match_by: str | None = None
    tokenizer: Tokenizer = WORDS

    def read(
        self, references: Sequence[Path], results: Sequence[Path]
    ) -> tuple[list[list[CaptionedImage]], list[Results]]:
        """The images of each file of references, and the results as the first names them."""
        tables = [self.entries(path) for path in results]
        taken = set(self.columns.found)
        images = [self.references(path, taken, path in results) for path in references]
        self.columns.check_found(some_of([*results, *references]))
        if self.reference_column and self.reference_column not in self.columns.found:
            raise UserError(
                f"{references[0]} has no column {self.reference_column!r}. "
                "Check --reference-column, or leave it out."
            )
        return images, [
            self.matched(*file, images[0]) for file in zip(results, tables, strict=True)
        ]

    def references(
        self, path: Path, taken: set[str], holds_results: bool = False
    ) -> list[CaptionedImage]:
        """A column that the results have `taken` serves only if the file is unclear without it."""
        if (path / ASSETS_FOLDER).is_dir():
            return dataset_images(Dataset(path))
        given = self.columns
        image, caption = (None if name in taken else name for name in (given.image, given.caption))
        try:
            return self._references(path, image, caption)
        except ColumnError:
            return self._references(path, given.image, caption if holds_results else given.caption)

    def _references(
        self, path: Path, image: str | None, caption: str | None
    ) -> list[CaptionedImage]:
        names = ColumnNames(
            image, self.reference_column or caption, "captions", "--reference-column"
        )
        report = _Strict()
        images = read_captions([str(path)], self.encoding, names, report, self.tokenizer)
        self.columns.found.update(names.found)
        report.show(path, "references")
        return images

    def entries(self, path: Path) -> Entries:
        report = _Strict()
        names = dataclasses.replace(self.columns, role="results")
        entries = read_entries(path, self.encoding, names, report)
        report.show(path, "results")
        return entries

    def matched(self, path: Path, entries: Entries, images: Sequence[CaptionedImage]) -> Results:
        captioned = [entry for entry in entries.images if entry.captions]
        self._check_captions(path, captioned)
        report = _Strict()
        matcher = Matcher(images, self.match_by, report)
        # File names come first, as the program that wrote the results may have numbered them anew.
        entry_of, position_of = {entry.file_name: entry for entry in captioned}, {}
        if any(entry.file_name != str(entry.id) for entry in captioned) and self.match_by != "id":
            with contextlib.suppress(UserError):
                position_of = matcher.match(entry_of, path, says="name")
        if len(position_of) < len(captioned) / 2 or len(entry_of) < len(captioned):
            report.notes.clear()
            entry_of = {str(entry.id): entry for entry in captioned}
            says = "id" if is_id_head(entries.columns.id[0]) else None
            position_of = matcher.match(entry_of, path, says)
        if not position_of:
            raise matcher.nothing_matches(entry_of, path)
        report.show(path, "results")
        caption_at = {position: entry_of[key].captions[0] for key, position in position_of.items()}
        self._check_not_references(path, caption_at, images, entries.columns.others)
        captions = {images[position].id: caption for position, caption in caption_at.items()}
        return Results(path, captions, [key for key in entry_of if key not in position_of])

    def _check_captions(self, path: Path, entries: Sequence[CaptionedImage]) -> None:
        if not entries:
            raise UserError(
                f"{path} holds no captions that can be read. "
                'Give JSON like [{"image_id": 7, "caption": "a dog"}, ...].'
            )
        counts = collections.Counter(entry.id for entry in entries for _ in entry.captions)
        if repeated := [key for key, count in counts.items() if count > 1]:
            raise UserError(
                f"{path} has repeated image ids: {some_of(repeated)}. "
                "Keep one caption for each image."
            )
        empty = []
        for entry in entries:
            try:
                if not caption_words(entry.captions[0], self.tokenizer):
                    empty.append(entry.id)
            except ValueError as error:
                raise UserError(f"{entry}: {error}") from None
        if empty:
            log.warning(
                f"warning: {path} has empty captions, which score 0: images {some_of(empty)}."
            )

    def _check_not_references(
        self,
        path: Path,
        caption_at: Mapping[int, str],
        images: Sequence[CaptionedImage],
        other_columns: Sequence[str],
    ) -> None:
        """A table often keeps the truth beside the prediction, under any names."""
        split = self.tokenizer.split
        copied = [
            split(caption) in map(split, images[position].captions)
            for position, caption in itertools.islice(caption_at.items(), _COMPARED_IMAGES)
        ]
        if sum(copied) < _COPIED_SHARE * len(copied):
            return
        problem = f"the captions read from {path} are the references' own, word for word"
        if other_columns and self.columns.caption is None:
            raise UserError(
                f"It seems that {problem}. It also has {some_of(list(map(repr, other_columns)))}. "
                "Say which column to score with --caption-column."
            )
        log.warning(f"warning: {problem}. Check that they are a system's.")


def read_scored_files(
    references: Sequence[Path],
    results: Sequence[Path],
    options: ReadingOptions,
    reference_column: str | None = None,
) -> tuple[list[list[CaptionedImage]], list[Results]]:
    columns = ColumnNames(options.image_column, options.caption_column)
    files = CaptionFiles(options.encoding, columns, reference_column, options.match_by)
    return files.read(references, results)


def read_references(path: Path, encoding: str) -> list[CaptionedImage]:
    """Of a captions file in any format that `prepare` reads, or of a dataset."""
    return CaptionFiles(encoding).references(path, set())


def read_results(path: Path, images: Sequence[CaptionedImage], encoding: str = "utf-8") -> Results:
    """For a command with no flags for reading. The file may name `images` by id or by name."""
    files = CaptionFiles(encoding)
    try:
        return files.matched(path, files.entries(path), images)
    except UserError as error:
        if not re.search("--(image-column|caption-column|match-by|encoding)", str(error)):
            raise
        raise UserError(
            f"{error}\nOnly `python -m caption_core.score` has such flags. Give this file to its "
            '--baseline, or save it as JSON like [{"image_id": 7, "caption": "a dog"}, ...].'
        ) from None
