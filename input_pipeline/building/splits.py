"""Gives every image a split: that of a list, of its captions file, of its twin, or a seeded one."""

import collections
import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path

from input_pipeline.building.options import CaptionOptions
from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.captions import in_two_splits, read_captions_files, read_split_list
from input_pipeline.readers.image_names import Matcher, identity
from input_pipeline.readers.records import (
    SPLIT_OF_NAME,
    SPLITS,
    CaptionedImage,
    ReadingReport,
    split_in_name,
    split_named,
)

# Fixed shares, or adding images would move others.
HELD_OUT_SHARE = 0.1


def read_images(
    files: Sequence[str], options: CaptionOptions, report: ReadingReport
) -> list[CaptionedImage]:
    """The images of these captions files. The split is "" where the user has given none."""
    return with_given_splits(read_captions_files(files, options, report), options, report)


def with_given_splits(
    images: Sequence[CaptionedImage], options: CaptionOptions, report: ReadingReport
) -> list[CaptionedImage]:
    """Apply --splits. Within a split, either all images that remain have captions or none has."""
    if options.splits:
        images = _apply_lists(Matcher(images, options.match_by, report), options, report)
    if options.val_fraction and any(image.split == "val" for image in images):
        raise UserError("The data has a val split of its own. Leave out --val-fraction.")
    captioned = {image.split for image in images if image.captions}
    if "test" in captioned:
        captioned.add("")
    kept = []
    for image in images:
        if image.captions:
            kept.append(image)
        elif image.split in captioned:
            report.leave_out("images with no captions", image.file_name)
        else:
            kept.append(dataclasses.replace(image, split=image.split or "test"))
    return kept


def _apply_lists(
    matcher: Matcher, options: CaptionOptions, report: ReadingReport
) -> list[CaptionedImage]:
    listed: dict[int | str, CaptionedImage] = {}  # by position, or by name if it has no captions
    for argument in map(str, options.splits):
        entries = _read_list(argument, options, report)
        position_of = matcher.match((entry.file_name for entry in entries), argument)
        if not position_of and any(entry.split != "test" for entry in entries):
            raise matcher.nothing_matches([entry.file_name for entry in entries], argument)
        for entry in entries:
            first = listed.setdefault(position_of.get(entry.file_name, entry.file_name), entry)
            if first.split != entry.split:
                raise in_two_splits(entry, first.split, first.where, entry.split)

    unlisted = [i.file_name for n, i in enumerate(matcher.images) if n not in listed and i.captions]
    if unlisted and not (options.add_unlisted or options.skip_unlisted):
        raise UserError(
            f"--splits ({some_of(options.splits, 3)}) does not list {len(unlisted):,} of the "
            f"{len(matcher.images):,} images: {some_of(unlisted, 3)}. Pass --add-unlisted to use "
            "them too, or --skip-unlisted to leave them out."
        )
    images = []
    for position, image in enumerate(matcher.images):
        if position in listed:
            images.append(dataclasses.replace(image, split=listed.pop(position).split))
        elif options.add_unlisted:
            images.append(image)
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


def _read_list(
    argument: str, options: CaptionOptions, report: ReadingReport
) -> list[CaptionedImage]:
    """`argument` is a path, or SPLIT=PATH."""
    prefix, equals, rest = argument.partition("=")
    given = SPLIT_OF_NAME.get(prefix.lower()) if equals else None
    path = Path(rest if given else argument).expanduser()
    entries = read_split_list(path, options, report)
    if not given and all(entry.split for entry in entries):
        return entries
    if not (split := given or split_in_name(path.name) or split_named(path.parent.name)):
        raise UserError(
            f"The name of {path} does not say which split it lists. "
            f"Give it as train={path}, val=... or test=..."
        )
    return [dataclasses.replace(entry, split=split) for entry in entries]


def settle_splits(
    images: Sequence[CaptionedImage],
    twins: Sequence[int],
    options: CaptionOptions,
    report: ReadingReport,
    grow: bool = False,
) -> list[str]:
    """Each image's split. `twins` gives, for each, the first image that is the same photo.

    Where some images have a split, the others train, so that given val and test splits stay as
    they are. With `grow`, they are drawn all the same.
    """
    given = collections.defaultdict(set)
    for image, first in zip(images, twins, strict=True):
        if image.split and image.captions:
            given[first].add(image.split)
    # A photo that is in two splits already is kept out of val and test from here on.
    split_of = {first: min(splits, key=SPLITS.index) for first, splits in given.items()}
    new = {first for i, first in zip(images, twins, strict=True) if not i.split} - split_of.keys()
    has_val = any(image.split == "val" for image in images)
    if new and (grow or not any(image.split for image in images)):
        report.split_seed = seed = options.split_seed or 0
        is_closed = {
            "val": options.val_fraction and not has_val,
            "test": any(image.split == "test" and not image.captions for image in images),
        }
        for first in new:
            tenth = int(_draw(images[first], str(seed)) / HELD_OUT_SHARE)
            if (split := {0: "val", 1: "test"}.get(tenth, "train")) and not is_closed.get(split):
                split_of[first] = split
        if sum(split_of.get(first, "train") == "train" for first in new | given.keys()) < 2:
            split_of = {first: split for first, split in split_of.items() if first not in new}
    elif new:
        count = sum(first in new for first in twins)
        report.split_notes.append(f"{count:,} images were given no split, and so they train.")
    splits = [i.split or split_of.get(n, "train") for i, n in zip(images, twins, strict=True)]
    return splits if "val" in splits else _take_val(images, twins, splits, options, report)


def _take_val(
    images: Sequence[CaptionedImage],
    twins: Sequence[int],
    splits: list[str],
    options: CaptionOptions,
    report: ReadingReport,
) -> list[str]:
    """Move a share of the training photos to val, whatever order they come in."""
    training = [n for n, split in enumerate(splits) if split == "train" and images[n].captions]
    photos, seed = {twins[n] for n in training}, options.split_seed or 0
    fraction = options.val_fraction or HELD_OUT_SHARE
    count = max(1, round(fraction * len(photos)))
    if count >= len(photos):
        if not options.val_fraction:
            return splits
        raise UserError(
            f"--val-fraction {fraction:g} would leave none of the {len(training):,} training "
            "images to train on. Lower it, or check the splits."
        )
    chosen = set(sorted(photos, key=lambda n: (_draw(images[n], f"val {seed}"), n))[:count])
    moved = {n for n in training if twins[n] in chosen}
    report.split_notes.append(
        f"Training needs a val split, so val is {len(moved):,} of the {len(training):,} training "
        f"images (--val-fraction {fraction:g}, --split-seed {seed})."
    )
    return ["val" if n in moved else split for n, split in enumerate(splits)]


def _draw(image: CaptionedImage, seed: str) -> float:
    """From 0 to 1. It depends on the image's name alone, and so on no other row."""
    digest = hashlib.sha256(f"{seed} {identity(image.file_name)}".encode()).digest()
    return int.from_bytes(digest[:8]) / 2**64
