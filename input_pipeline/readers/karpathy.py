"""Karpathy's split JSON: dataset_coco.json, dataset_flickr8k.json and their like."""

import json
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.records import SPLITS, CaptionedImage

_SPLIT_OF = {**{split: split for split in SPLITS}, "restval": "train"}


def read_karpathy(path: Path) -> list[CaptionedImage]:
    try:
        entries = list(json.loads(path.read_bytes())["images"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is not Karpathy split JSON, an object with a list of images ({error!r})."
        ) from None
    images = []
    for number, entry in enumerate(entries):
        try:
            images.append(
                CaptionedImage(
                    id=entry["cocoid"] if "cocoid" in entry else entry["imgid"],
                    file_name=entry["filename"],
                    split=_SPLIT_OF[entry["split"].strip().lower()],
                    captions=tuple(sentence["raw"].strip() for sentence in entry["sentences"]),
                )
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{path}, entry {number} of images: {error!r}. Each needs filename, imgid or "
                f"cocoid, a split ({', '.join(_SPLIT_OF)}), and sentences with raw text."
            ) from None
    return images
