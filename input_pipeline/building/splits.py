"""Gives every image a split: that of a list, of its captions file, or else a seeded one."""

import dataclasses
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.captions import in_two_splits
from input_pipeline.readers.columns import ColumnNames
from input_pipeline.readers.image_names import Matcher, identity
from input_pipeline.readers.plain_text import as_id, numbered_lines, read_text
from input_pipeline.readers.recognise import caption_entries
from input_pipeline.readers.records import SPLIT_OF_NAME, CaptionedImage, Report

# Fixed shares, or adding images would move others.
HELD_OUT_SHARE = 0.1


def apply_split_files(
    matcher: Matcher, arguments: Sequence[str], encoding: str, names: ColumnNames, report: Report
) -> list[CaptionedImage]:
    """Each argument is a path, or SPLIT=PATH. Images that no file lists are left out."""
    listed: dict[int | str, CaptionedImage] = {}  # by position, or by name if it has no captions
    files = [_read_split_file(argument, encoding, names, report) for argument in arguments]
    for argument, entries in zip(arguments, files, strict=True):
        position_of = matcher.match((entry.file_name for entry in entries), argument)
        if not position_of and any(entry.split != "test" for entry in entries):
            raise matcher.nothing_matches([entry.file_name for entry in entries], argument)
        for entry in entries:
            first = listed.setdefault(position_of.get(entry.file_name, entry.file_name), entry)
            if first.split != entry.split:
                raise in_two_splits(entry, first.split, first.where, entry.split)

    images = []
    for position, image in enumerate(matcher.images):
        if position in listed:
            images.append(dataclasses.replace(image, split=listed.pop(position).split))
        else:
            report.leave_out("images that --splits does not list", image.file_name)
    # Test captions are often withheld, and then the list alone says which images to caption.
    is_withheld = all(image.split != "test" for image in images)
    taken = {image.id for image in images}
    for entry in listed.values():
        if is_withheld and entry.split == "test" and entry.id not in taken:
            images.append(dataclasses.replace(entry, captions=()))
        else:
            report.leave_out("names in --splits with no caption entry", entry.file_name)
    return images


def _read_split_file(
    argument: str, encoding: str, names: ColumnNames, report: Report
) -> list[CaptionedImage]:
    prefix, equals, rest = argument.partition("=")
    given = SPLIT_OF_NAME.get(prefix.lower()) if equals else None
    path = Path(rest if given else argument).expanduser()
    text = read_text(path, encoding)
    entries = caption_entries(path, text, dataclasses.replace(names, needs_captions=False), report)
    if entries is None:
        entries = [
            CaptionedImage(as_id(line), line.strip(), "", (), where=f"{path}, line {number}")
            for number, line in numbered_lines(text)
            if line.strip()
        ]
    if not entries:
        raise UserError(f"{path} lists no images. Put an image's name on each line.")
    if not given and all(entry.split for entry in entries):
        return entries
    split = given or _split_in_name(path)
    return [dataclasses.replace(entry, split=split) for entry in entries]


def _split_in_name(path: Path) -> str:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.name).lower())
    splits = {SPLIT_OF_NAME[word] for word in words if word in SPLIT_OF_NAME}
    if len(splits) != 1:
        raise UserError(
            f"The name of {path} does not say which split it lists. "
            f"Give it as train={path}, val=... or test=..."
        )
    return splits.pop()


def complete_splits(
    images: Sequence[CaptionedImage], seed: int, report: Report
) -> list[CaptionedImage]:
    """Draw the splits that are missing. Within a split, all images have captions or none has."""
    captioned = {image.split for image in images if image.captions}
    completed = []
    for image in images:
        if not image.captions and (
            image.split in captioned or (not image.split and "test" in captioned)
        ):
            report.leave_out("images with no captions", image.file_name)
        elif image.split:
            completed.append(image)
        elif image.captions:
            report.split_seed = seed
            completed.append(dataclasses.replace(image, split=_drawn_split(image, seed)))
        else:
            completed.append(dataclasses.replace(image, split="test"))
    return completed


def _drawn_split(image: CaptionedImage, seed: int) -> str:
    """It depends on the image's name alone, and so on no other row."""
    digest = hashlib.sha256(f"{seed} {identity(image.file_name)}".encode()).digest()
    draw = int.from_bytes(digest[:8]) / 2**64
    return "val" if draw < HELD_OUT_SHARE else "test" if draw < 2 * HELD_OUT_SHARE else "train"
