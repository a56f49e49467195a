"""Reads the facts of listed photos, or their captions, from a table."""

from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UserError, log, some_of
from input_pipeline.readers.captions import check_repeats, gather, read_entries
from input_pipeline.readers.options import ReadingOptions, existing
from input_pipeline.readers.records import CaptionedImage, ReadingReport
from input_pipeline.readers.reviewed import Reviewed, joined
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.text.facts import Facts


def read_facts(
    path: Path, columns: Sequence[str], photos: Sequence[str], options: ReadingOptions
) -> list[Facts]:
    """For each of `photos`. The table may lack some columns and photos, and says which."""
    if not (columns := list(dict.fromkeys(columns))):
        raise UserError(
            "This model learnt without facts, so --facts-file has no use. Leave it out, or for a "
            'pretrained model, name its columns as in --prompt "Describe this {brand} product.". '
            "A review shows and keeps the columns that --facts names."
        )
    path = existing(path, "--facts-file")
    report, wanted = ReadingReport(), Wanted(options.image_column, role="names", facts=columns)
    try:
        entries = read_entries(path, wanted, options, report)
    except UserError as error:
        raise UserError(str(error).partition("\nOr pass --skip-bad-rows")[0]) from None
    check_repeats(entries.images)
    if absent := [name for name in columns if name not in entries.found]:
        if len(absent) == len(columns):
            raise UserError(f"{path} has no column {some_of(absent)}. Name its columns so.")
        log.warning(f"{path} has no column {some_of(absent)}, so no photo has that fact.")
    image_of = _rows_of(photos, entries.images, {}, path, options)
    if lacking := [photo for photo in photos if photo not in image_of]:
        log.warning(f"{path} has no row for {len(lacking):,} photos: {some_of(lacking, 3)}")
    return [dict(image_of[photo].facts) if photo in image_of else {} for photo in photos]


def read_captions_of(
    path: Path, photos: Sequence[str], options: ReadingOptions
) -> dict[str, Sequence[str]]:
    """For those of `photos` that have any."""
    found = gather([str(path)], Wanted(options.image_column), options, ReadingReport())
    image_of = _rows_of(photos, found.images, found.reviewed, path, options)
    return {photo: image.captions for photo, image in image_of.items() if image.captions}


def _rows_of(
    photos: Sequence[str],
    listed: Sequence[CaptionedImage],
    reviewed: Reviewed,
    path: Path,
    options: ReadingOptions,
) -> dict[str, CaptionedImage]:
    file_of = {photo: Path(photo) for photo in photos}
    if not (image_of := joined(listed, reviewed, file_of, path, options.match_by)[0]):
        first = some_of([image.file_name for image in (*listed, *reviewed.values())][:1])
        raise UserError(
            f"{path} names none of the photos. It has {first}, and the first photo is {photos[0]}. "
            "Name its column of photos with --image-column, or if they were moved or converted, "
            "pass --match-by stem."
        )
    return image_of
