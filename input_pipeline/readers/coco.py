"""COCO's captions JSON, and its image-info files, which have no annotations."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import UserError
from input_pipeline.readers.plain_text import as_id, as_text, describe
from input_pipeline.readers.records import CaptionedImage, Report

_MALFORMED = (KeyError, TypeError, AttributeError, ValueError, OverflowError)


def read_coco(path: Path, document: dict[str, Any], report: Report) -> Iterator[CaptionedImage]:
    images = list(read_coco_images(path, document["images"], report))
    known = {image.id for image in images}
    annotations = document.get("annotations") or []
    if not isinstance(annotations, list):
        raise UserError(f"{path}: annotations is not a list. Give a COCO captions file.")
    captions = collections.defaultdict(list)
    for number, annotation in enumerate(annotations):
        image_id: int | str = "?"
        try:
            image_id = as_id(annotation["image_id"])
            if image_id not in known:
                raise ValueError("no image has that id")
            captions[image_id].append(as_text(annotation["caption"] or ""))
        except _MALFORMED as error:
            report.bad_row(
                f"{path}, annotations[{number}], image {image_id}: {describe(error)}. "
                "Each annotation needs a caption, and the image_id of one of the file's images."
            )
    for image in images:
        yield CaptionedImage(**{**vars(image), "captions": tuple(captions[image.id])})


def read_coco_images(path: Path, entries: list[Any], report: Report) -> Iterator[CaptionedImage]:
    for number, entry in enumerate(entries):
        where = f"{path}, images[{number}]"
        image_id: int | str = "?"
        try:
            image_id = as_id(entry["id"])
            file_name = as_text(entry.get("file_name", str(image_id)))
            size = (int(entry["width"]), int(entry["height"])) if entry.get("width") else None
            yield CaptionedImage(image_id, file_name, "", (), size, where)
        except _MALFORMED as error:
            report.bad_row(
                f"{where}, image {image_id}: {describe(error)}. "
                "Each image needs an id, and may have a file_name, width and height."
            )
