"""Gives every image a split: that of a list, of its captions file, of its twin, or a seeded one."""

import collections
import dataclasses
import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipeline.building.options import CaptionOptions
from input_pipeline.errors import UserError, some_of
from input_pipeline.readers.captions import in_two_splits, read_split_list
from input_pipeline.readers.image_names import NameMatcher, identity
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
# Validation images. With fewer, CIDEr's noise is as large as the score.
FEWEST_TO_CHOOSE_BY = 20
_MOST_FOR_VAL = 1 / 3  # of a collection, to reach that number


class History(NamedTuple):
    """What earlier work on the same collection has settled, by file name."""

    splits: Mapping[str, str] = {}
    drafted: Collection[str] = ()  # a model wrote their captions, so they can only train


NO_HISTORY = History()


def with_given_splits(
    images: Sequence[CaptionedImage], options: CaptionOptions, report: ReadingReport
) -> list[CaptionedImage]:
    """Apply --splits. Within a split, either all images that remain have captions or none has."""
    if options.splits:
        images = _apply_lists(NameMatcher(images, options.match_by, report), options, report)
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
    matcher: NameMatcher, options: CaptionOptions, report: ReadingReport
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
    history: History = NO_HISTORY,
) -> list[str]:
    """Each image's split. `twins` gives, for each, the first image that is to go with it.

    Where the user has given some images a split, the others train, so that given val and test
    splits stay as they are.
    """
    has_own_val = any(image.split == "val" for image in images)

    def settled(image: CaptionedImage) -> str:
        old = history.splits.get(image.file_name, "train" * (image.file_name in history.drafted))
        was_taken = (image.split, old) == ("train", "val") and not has_own_val
        return old if was_taken else image.split or old

    splits = list(map(settled, images))
    given = collections.defaultdict(set)
    for image, split, first in zip(images, splits, twins, strict=True):
        if split and image.captions:
            given[first].add(split)
    # A photo that is in two splits already is kept out of val and test from here on.
    split_of = {first: min(its, key=SPLITS.index) for first, its in given.items()}
    new = {first for split, first in zip(splits, twins, strict=True) if not split} - split_of.keys()
    if new and not any(image.split for image in images):
        report.split_seed = seed = options.split_seed or 0
        takes_val = options.val_fraction and "val" not in splits  # from train, below
        for first in new:
            tenth = int(_draw(images[first], str(seed)) / HELD_OUT_SHARE)
            split_of[first] = {0: "train" if takes_val else "val", 1: "test"}.get(tenth, "train")
        if sum(split_of.get(first, "train") == "train" for first in new | given.keys()) < 2:
            split_of = {first: split for first, split in split_of.items() if first not in new}
    elif new:
        count = sum(first in new for first in twins)
        report.split_notes.append(f"{count:,} images were given no split, and so they train.")
    splits = [split or split_of.get(n, "train") for split, n in zip(splits, twins, strict=True)]
    return splits if has_own_val else _fill_val(images, twins, splits, options, report, history)


def _fill_val(
    images: Sequence[CaptionedImage],
    twins: Sequence[int],
    splits: list[str],
    options: CaptionOptions,
    report: ReadingReport,
    history: History,
) -> list[str]:
    """Move training photos to val until it is large enough, whatever order they come in."""
    captioned = [n for n, image in enumerate(images) if image.captions]
    training = [n for n in captioned if splits[n] == "train"]
    photos = {twins[n] for n in training}
    photos -= {twins[n] for n in training if images[n].file_name in history.drafted}
    fraction, seed = options.val_fraction or HELD_OUT_SHARE, options.split_seed or 0
    count = 0 if "val" in splits else max(1, round(fraction * len(photos)))
    if count >= len(photos) and count and options.val_fraction:
        raise UserError(
            f"--val-fraction {fraction:g} would leave none of the {len(training):,} training "
            "images to train on. Lower it, or check the splits."
        )
    own = [n for n in captioned if images[n].file_name not in history.drafted]
    to_divide = sum(images[n].split != "test" for n in own)
    can_spare = _MOST_FOR_VAL * to_divide >= FEWEST_TO_CHOOSE_BY and not options.val_fraction
    lacking = FEWEST_TO_CHOOSE_BY * can_spare - splits.count("val")
    has_trained = {twins[n] for n in training if images[n].file_name in history.splits}
    in_turn = sorted(photos, key=lambda n: (n in has_trained, _draw(images[n], f"val {seed}"), n))
    sizes, chosen = collections.Counter(twins[n] for n in training), set[int]()
    for first in in_turn[: len(sizes) - 1]:
        if len(chosen) >= count and lacking <= 0:
            break
        chosen.add(first)
        lacking -= sizes[first]
    if moved := {n for n in training if twins[n] in chosen}:
        report.split_notes.append(
            f"Training chooses its weights by a val split, so {len(moved):,} of the "
            f"{len(training):,} training images went to val. --val-fraction sets their share."
        )
    return ["val" if n in moved else split for n, split in enumerate(splits)]


def _draw(image: CaptionedImage, seed: str) -> float:
    """From 0 to 1. It depends on the image's name alone, and so on no other row."""
    digest = hashlib.sha256(f"{seed} {identity(image.file_name)}".encode()).digest()
    return int.from_bytes(digest[:8]) / 2**64
