"""The COCO test server's zip: all of val2014 and all of test2014, as two results files."""

import collections
import json
import re
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

from input_pipeline import Dataset, UserError
from input_pipeline.errors import some_of

IMAGE_COUNTS = {"val": 40_504, "test": 40_775}


def member_name(part: str, name: str) -> str:
    return f"captions_{part}2014_{name}_results.json"


def server_images(dataset: Dataset, part: str) -> dict[int, int]:
    """Each image's index in the dataset, by its COCO id.

    Karpathy's splits scatter val2014 over train, val and test, so file names say which images it
    has. Where none does, they are the dataset's own split of that name.
    """
    names = [re.search(rf"COCO_{part}2014_(\d+)", name) for name in dataset.file_names]
    if named := {int(name[1]): index for index, name in enumerate(names) if name}:
        return named
    ids = {dataset.ids[index]: index for index in dataset.indices(part).tolist()}
    numbered = {image: index for image, index in ids.items() if isinstance(image, int)}
    if others := [image for image in ids if image not in numbered]:
        raise UserError(
            f"The server takes COCO's numbers as image ids, and {dataset.path} has "
            f"{some_of(others, 3)}. Prepare it from COCO's or Karpathy's JSON."
        )
    return numbered


def check_ids(ids: Mapping[str, Collection[int]]) -> list[str]:
    """Refuses an id that occurs twice. Returns what else keeps these from being the server's."""
    counts = collections.Counter(image for part in ids.values() for image in part)
    if repeated := [image for image, count in counts.items() if count > 1]:
        raise UserError(
            f"val2014 and test2014 share no images, but these occur twice: {some_of(repeated)}. "
            "Karpathy's test split is part of val2014: prepare --test from "
            "image_info_test2014.json."
        )
    return [
        f"{part}2014 has {expected:,} images, and --{part} gives {len(ids[part]):,}"
        for part, expected in IMAGE_COUNTS.items()
        if len(ids[part]) != expected
    ]


def write_submission(path: Path, name: str, captions: Mapping[str, Mapping[int, str]]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for part, caption_of in captions.items():
            results = [{"image_id": image, "caption": text} for image, text in caption_of.items()]
            archive.writestr(member_name(part, name), json.dumps(results))
