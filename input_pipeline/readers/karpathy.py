"""Karpathy's split JSON: dataset_coco.json, dataset_flickr8k.json and their like."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipeline.readers.plain_text import as_id, as_split, as_text, describe
from input_pipeline.readers.records import CaptionedImage, Report


def read_karpathy(path: Path, entries: list[Any], report: Report) -> Iterator[CaptionedImage]:
    for number, entry in enumerate(entries):
        where, name = f"{path}, images[{number}]", "?"
        try:
            name = str(entry.get("cocoid", entry.get("imgid", name)))
            yield CaptionedImage(
                id=as_id(entry["cocoid"] if "cocoid" in entry else entry["imgid"]),
                file_name=as_text(entry["filename"]),
                split=as_split(entry["split"]),
                captions=tuple(as_text(sentence["raw"] or "") for sentence in entry["sentences"]),
                where=where,
            )
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            report.bad_row(
                f"{where}, image {name}: {describe(error)}. Each image needs filename, imgid or "
                "cocoid, a split, and sentences with raw text."
            )
