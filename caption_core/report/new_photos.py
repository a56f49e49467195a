"""Photos that have no references, for a report that starts with the least familiar."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from caption_core.captioner import Captioner, RunPath
from caption_core.introspection.study import Population
from caption_core.report.contents import Contents, Selection, ShownImage, check_count
from input_pipeline import Example, UserError
from input_pipeline.errors import log
from input_pipeline.readers.facts import read_facts
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.photo_files import Photo, list_photos, photo_at
from input_pipeline.text.facts import Facts


def select_new_photos(
    captioners: Sequence[Captioner],
    places: Sequence[RunPath],
    limit: int | None,
    facts_file: RunPath | None,
    reading: ReadingOptions,
) -> Selection:
    """In the order of the first run that can tell how familiar they are."""
    found = [_absolute(photo) for place in places for photo in list_photos(place)]
    found = list(dict.fromkeys(found))
    files = found[:limit]
    check_count(len(files), "with --limit N, or a folder at a time")
    # The page is for sending to others, so it does not say where on this machine the photos are.
    root = os.path.commonpath([file.parent for file in found])
    photos = {file: photo_at(file, file.relative_to(root).as_posix()) for file in files}

    facts: dict[Path, Facts] = {file: {} for file in files}
    if facts_file:
        columns = [name for captioner in captioners for name in captioner.briefing.columns(None)]
        table = read_facts(Path(facts_file), columns, list(map(str, files)), reading)
        facts = dict(zip(files, table, strict=True))

    unreadable: dict[str, str] = {}
    examples = [_read(captioner, photos, facts, unreadable) for captioner in captioners]
    if not (files := list(examples[-1])):
        raise UserError("No photo could be read. Give JPEG, PNG, WebP, TIFF or HEIC files.")
    familiarity = [
        dict(zip(files, captioner.familiarity([its[file] for file in files]), strict=True))
        for captioner, its in zip(captioners, examples, strict=True)
    ]
    for its in reversed(familiarity):  # the sort is stable
        files.sort(
            key={file: told.familiarity if told else 0 for file, told in its.items()}.__getitem__
        )
    images = [ShownImage(photos[file].name, [], file, 1, False, facts[file]) for file in files]
    return Selection(
        Contents("new photo", len(found), images, unreadable=list(unreadable.items())),
        populations=[
            _population(captioner, [its[file] for file in files])
            for captioner, its in zip(captioners, examples, strict=True)
        ],
        familiarity=[[its[file] for file in files] for its in familiarity],
    )


def _absolute(photo: str) -> Path:
    return Path(os.path.normpath(Path(photo).absolute()))


def _read(
    captioner: Captioner,
    photos: dict[Path, Photo],
    facts: Mapping[Path, Facts],
    unreadable: dict[str, str],
) -> dict[Path, Example]:
    """The examples of the photos that are not `unreadable`, to which it adds the broken ones."""
    left = {file: photo for file, photo in photos.items() if photo.name not in unreadable}
    read = captioner.photo_reader.read(left.values())
    progress = tqdm(read, "photos", len(left), leave=False, unit="photo", disable=None, delay=2)
    examples = {}
    for file, seen in zip(left, progress, strict=True):
        if seen.example is None:
            log.warning(f"skipped {seen.name}: {seen.error}")
            unreadable[seen.name] = seen.error
        else:
            examples[file] = dataclasses.replace(seen.example, facts=facts[file])
    return examples


def _population(captioner: Captioner, examples: Sequence[Example]) -> Population:
    def read(places: Sequence[int]) -> list[Example]:
        return [examples[place] for place in places]

    places = range(len(examples))
    return Population("photos", captioner.schema, read, places, places, [])
