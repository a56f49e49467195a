"""Photos with their captions, from the folders and files that people keep them in."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.errors import UserError, log, some_of
from input_pipeline.readers import tfds_captions
from input_pipeline.readers.captions import Gathered, check_found, check_repeats, gather
from input_pipeline.readers.conventions import TABLE_FILE
from input_pipeline.readers.folders import Folder, common_folder, path_within, survey
from input_pipeline.readers.image_names import NameMatcher, is_photo
from input_pipeline.readers.options import ReadingOptions, existing
from input_pipeline.readers.photo_files import Photo, photo_at, photos_among
from input_pipeline.readers.records import CaptionedImage, ReadingReport, divide, splits_of_paths
from input_pipeline.readers.reviewed import joined
from input_pipeline.readers.sources import open_tables
from input_pipeline.readers.tables.columns import Wanted
from input_pipeline.readers.tables.entries import entries_of


class Collection(NamedTuple):
    images: list[CaptionedImage]  # in the order that reads their photos fastest
    photo_of: Mapping[int | str, Photo]  # by the image's id; its name is the image's file name


def read_collection(
    photos: Sequence[str], captions: Sequence[str], options: ReadingOptions, report: ReadingReport
) -> Collection:
    """Without `captions`, they are looked for among `photos`. No photo is decoded."""
    loose, packs, folders = _places(photos, options)
    if not captions and (doubt := next((f.doubt for f in folders if f.doubt), None)):
        raise UserError(doubt)
    if not captions and (single := next(filter(is_photo, photos), None)):
        raise UserError(f"{single} is a single photo. Give its folder, or give --captions.")
    files = captions or photos
    wanted = Wanted(options.image_column, options.caption_column, facts=options.facts)
    gathered = gather(files, wanted, options, report, () if captions else folders)
    check_found(options, gathered.found, files)
    for folder in folders if options.read_before else ():
        unread = {file for file in folder.others if TABLE_FILE.fullmatch(file.name)}
        unread -= {*folder.tables, *folder.sidecars}
        if unread:
            log.info(f"Not read, unless --captions names them: {some_of(sorted(unread), 3)}")
    held = dict(gathered.photo_of) or (_held_photos(packs, options) if captions else {})
    photo_named = {photo.name: photo for photo in loose.values()} | held
    where = some_of(photos)
    file_of = {
        n: Path(p.source if isinstance(p.source, str) else n) for n, p in photo_named.items()
    }
    image_of = _matched(gathered, file_of, where, options, report)
    images, photo_of = [], {}
    for name, photo in photo_named.items():
        if (image := image_of.get(name)) and image.captions:
            own_id = name if image.id == image.file_name else image.id
            images.append(dataclasses.replace(image, id=own_id, file_name=name))
            photo_of[own_id] = photo
        else:
            report.leave_out("photos with no captions", name)
    if not images:
        raise UserError(f"{some_of(files)} has no captions for the photos. Check --captions.")
    check_repeats(images)
    path_of = {photo.name: path for path, photo in loose.items()}
    splits = splits_of_paths([path_of.get(image.file_name, image.file_name) for image in images])
    if divide(splits) and not any(image.split for image in images):
        images = [dataclasses.replace(i, split=s) for i, s in zip(images, splits, strict=True)]
        report.split_notes.append("The photos' folders are named after splits, and give them.")
    return Collection(images, photo_of)


def find_collection_photos(photos: Sequence[str]) -> list[Photo]:
    """All of them, captioned or not, under the names that `read_collection` gives them."""
    options = ReadingOptions()
    loose, packs, _ = _places(photos, options)
    return [*loose.values(), *_held_photos(packs, options).values()]


def _places(
    photos: Sequence[str], options: ReadingOptions
) -> tuple[dict[str, Photo], list[Path], list[Folder]]:
    """Loose photos, by their paths from the folder that all share; packs; and folders.

    That path is also the name of a photo whose path within its own folder is another's too.
    """
    found, packs, folders = [], [], []
    for path in (Path(photo).expanduser() for photo in dict.fromkeys(photos)):
        if str(path).startswith(tfds_captions.PREFIX):
            raise UserError(
                f"{path} can be read only from start to end. Give it to extract and then prepare."
            )
        if path.is_dir():
            folders.append(folder := survey(path, options))
            found += [(path, file) for file in photos_among(folder.photos + folder.others, path)]
            packs += folder.packs
        elif is_photo(existing(path, "--photos").name):
            found.append((path.parent, path))
        else:
            packs.append(path)
    root = common_folder(list({folder for folder, _ in found}))
    names = [file.relative_to(folder).as_posix() for folder, file in found]
    count = collections.Counter(names)
    paths = [path_within(root, own) + n for (own, _), n in zip(found, names, strict=True)]
    loose = {
        path: photo_at(file, path if count[name] > 1 else name)
        for (_, file), name, path in zip(found, names, paths, strict=True)
    }
    return loose, packs, folders


def _held_photos(packs: Sequence[Path], options: ReadingOptions) -> dict[str, Photo]:
    wanted, report = Wanted(options.image_column, role="names"), ReadingReport()
    held: dict[str, Photo] = {}
    for where, table in open_tables(packs, wanted, options, report):
        if any(record.photo for record in table.records):
            held |= entries_of(table, where, wanted, options, report).photo_of
    return held


def _matched(
    gathered: Gathered,
    file_of: Mapping[str, Path],
    where: str,
    options: ReadingOptions,
    report: ReadingReport,
) -> dict[str, CaptionedImage]:
    """Each photo's entry, by the names in `file_of`. Every captioned entry needs a photo."""
    listed, reviewed = gathered.images, gathered.reviewed
    image_of, used = joined(listed, reviewed, file_of, where, options.match_by, report)
    images = [*listed, *reviewed.values()]
    if not used:
        raise NameMatcher(images, options.match_by, report).nothing_matches(file_of, where)
    missing = [image for image in images if image.captions and image not in used]
    if missing and not report.skip_missing:
        raise UserError(
            f"{where} has no photo for {len(missing):,} of the {len(images):,} captioned images: "
            f"{some_of([image.file_name for image in missing])} (the first at {missing[0].where}). "
            "Add those photos, or pass --skip-missing to leave their captions out."
        )
    for image in missing:
        report.leave_out("captioned images with no photo", image.file_name)
    return image_of
