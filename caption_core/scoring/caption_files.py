"""Reads references and results from the user's files."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from caption_core.scoring.references import dataset_images
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log, some_of
from input_pipeline.readers.captions import read_captions
from input_pipeline.readers.columns import ColumnNames
from input_pipeline.readers.image_names import Matcher
from input_pipeline.readers.plain_text import read_text
from input_pipeline.readers.recognise import caption_entries
from input_pipeline.readers.records import CaptionedImage, Report
from input_pipeline.readers.validation import caption_words

_EXAMPLE = '[{"image_id": 7, "caption": "a dog"}, ...]'


class Results(NamedTuple):
    path: Path
    captions: dict[int | str, str]  # by the id that the references give the image
    unknown: list[str]  # the ids of images that they do not have


# The readers' own messages offer flags that only prepare has.
class _Strict(Report):
    def bad_row(self, problem: str) -> None:
        raise UserError(problem)


class _UsualColumns(ColumnNames):
    def advice(self) -> str:
        return f"Each record needs an image_id and a caption, as in {_EXAMPLE}."


def read_references(path: Path, encoding: str) -> list[CaptionedImage]:
    """Of a captions file in any format that `prepare` reads, or of a dataset."""
    if path.is_dir():
        return dataset_images(Dataset(path))
    report = _Strict()
    images = read_captions([str(path)], encoding, _UsualColumns(), report)
    for reason, places in report.left_out.items():
        log.warning(f"warning: {reason} are not used as references: {some_of(places, 3)}.")
    return images


def read_results(path: Path, images: Sequence[CaptionedImage], encoding: str = "utf-8") -> Results:
    """The file may name `images` by id or by file name."""
    entries = caption_entries(path, read_text(path, encoding), _UsualColumns(), _Strict())
    if not entries:
        raise UserError(f"{path} holds no captions that can be read. Give JSON like {_EXAMPLE}.")
    found = collections.defaultdict(list)
    for entry in entries:
        for caption in entry.captions:
            try:
                caption_words(caption)
            except ValueError as error:
                raise UserError(f"{entry}: {error}") from None
            found[str(entry.id)].append(caption)
    if repeated := [key for key, captions in found.items() if len(captions) > 1]:
        raise UserError(
            f"{path} has repeated image ids: {some_of(repeated)}. Keep one caption for each image."
        )
    if empty := [key for key, (caption,) in found.items() if not caption_words(caption)]:
        log.warning(f"warning: {path} has empty captions, which score 0: images {some_of(empty)}.")

    by_id, by_name = Matcher(images, "id"), Matcher(images, "name")
    position_of = max(by_id.match(found, path), by_name.match(found, path), key=len)
    if not position_of:
        raise by_id.nothing_matches(found, path)
    captions = {images[position].id: found[key][0] for key, position in position_of.items()}
    return Results(path, captions, [key for key in found if key not in position_of])
