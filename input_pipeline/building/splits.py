"""Gives every image a split: that of a list, of its captions file, or else a seeded one."""

import dataclasses
import hashlib
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from input_pipeline.errors import UserError
from input_pipeline.readers.captions import in_two_splits
from input_pipeline.readers.image_names import Matcher, identity
from input_pipeline.readers.records import (
    SPLIT_OF_NAME,
    CaptionedImage,
    ReadingReport,
    split_in_name,
    split_named,
)
from input_pipeline.readers.tables.columns import ColumnNames
from input_pipeline.readers.tables.entries import read_entries

# Fixed shares, or adding images would move others.
HELD_OUT_SHARE = 0.1


def apply_split_files(
    matcher: Matcher,
    arguments: Sequence[str],
    encoding: str,
    names: ColumnNames,
    report: ReadingReport,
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
    argument: str, encoding: str, names: ColumnNames, report: ReadingReport
) -> list[CaptionedImage]:
    prefix, equals, rest = argument.partition("=")
    given = SPLIT_OF_NAME.get(prefix.lower()) if equals else None
    path = Path(rest if given else argument).expanduser()
    entries = read_entries(path, encoding, dataclasses.replace(names, role="splits"), report).images
    if not given and all(entry.split for entry in entries):
        return entries
    if not (split := given or _split_of_path(path)):
        raise UserError(
            f"The name of {path} does not say which split it lists. "
            f"Give it as train={path}, val=... or test=..."
        )
    return [dataclasses.replace(entry, split=split) for entry in entries]


def _split_of_path(path: Path) -> str:
    """By its own name, or as in train/metadata.csv by its folder's."""
    return split_in_name(path.name) or split_named(path.parent.name)


def note_named_splits(captions_files: Sequence[str], report: ReadingReport) -> None:
    """For a drawn split. A name alone is not trusted: Karpathy's trains on most of val2014."""
    splits = [_split_of_path(Path(file)) for file in captions_files]
    if not set(splits) - {"", "train"}:
        return
    arguments = (
        shlex.quote(file if split else f"train={file}")
        for file, split in zip(captions_files, splits, strict=True)
    )
    report.split_notes.append(
        "The captions files' names suggest splits of their own, which were NOT kept: their val or "
        f"test images may now train. To keep them, add: --splits {' '.join(arguments)}"
    )


def complete_splits(
    images: Sequence[CaptionedImage],
    seed: int,
    report: ReadingReport,
    drawn: Collection[str] = ("val", "test"),
) -> list[CaptionedImage]:
    """Give images without a split one of `drawn`, or train.

    Within a split, all images have captions or none has.
    """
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
            draw = _draw(image, str(seed))
            split = "val" if draw < HELD_OUT_SHARE else "test" if draw < 2 * HELD_OUT_SHARE else ""
            completed.append(dataclasses.replace(image, split=split if split in drawn else "train"))
        else:
            completed.append(dataclasses.replace(image, split="test"))
    return completed


def take_validation(
    images: Sequence[CaptionedImage], fraction: float, seed: int, report: ReadingReport
) -> list[CaptionedImage]:
    """Move that share of the training images to val, whatever order they come in."""
    if any(image.split == "val" for image in images):
        raise UserError("The data has a val split of its own. Leave out --val-fraction.")
    training = [image for image in images if image.split == "train"]
    count = max(1, round(fraction * len(training)))
    if count >= len(training):
        raise UserError(
            f"--val-fraction {fraction:g} would leave none of the {len(training):,} training "
            "images to train on. Lower it, or check the splits."
        )
    training.sort(key=lambda image: (_draw(image, f"val {seed}"), image.file_name))
    moved = {image.id for image in training[:count]}
    report.split_notes.append(
        f"val is {count:,} of the {len(training):,} training images "
        f"(--val-fraction {fraction:g}, seed {seed}); test is left as it was."
    )
    return [dataclasses.replace(i, split="val") if i.id in moved else i for i in images]


def _draw(image: CaptionedImage, seed: str) -> float:
    """From 0 to 1. It depends on the image's name alone, and so on no other row."""
    digest = hashlib.sha256(f"{seed} {identity(image.file_name)}".encode()).digest()
    return int.from_bytes(digest[:8]) / 2**64
