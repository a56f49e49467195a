"""Which images are scored, and what is wrong when results cover other ones."""

import collections
from collections.abc import Sequence

from caption_core.scoring.caption_files import Results
from caption_core.scoring.references import References, split_references
from input_pipeline.errors import UserError, log, some_of
from input_pipeline.readers.records import CaptionedImage


def references_for(
    systems: Sequence[Results], images: Sequence[CaptionedImage], split: str | None, subset: bool
) -> References:
    """Those of `split`, or else of the split that most of the first system's images are in."""
    splits = collections.Counter(i.split for i in images if i.id in systems[0].captions)
    # Where the file has no splits, a given one only names it.
    own_split = split if split and any(splits) else splits.most_common(1)[0][0]
    name = split or own_split or "all"
    whole = split_references(images, own_split)
    if not whole.images:
        raise UserError(
            f"The references have no captions in split {name}. Check --references and --split."
        )
    problems = "\n".join(filter(None, (mismatch(r, images, own_split) for r in systems)))
    if problems and not subset:
        raise UserError(
            f"{problems}\nCheck that the files belong together, or pass --subset to score only the "
            "images that all of them have."
        )
    shared = [image for image in whole.images if all(image.id in r.captions for r in systems)]
    if not shared:
        raise UserError(f"{problems}\nNo image is left to score. Check the files and --split.")
    if problems:
        log.warning(f"warning: {problems}\nOnly the {len(shared):,} shared images are scored.")
    if bare := [i.id for i in images if i.id in systems[0].captions and not i.captions]:
        log.warning(f"warning: images with no references are not scored: {some_of(bare)}.")
    return References(shared, name if len(shared) == len(whole.images) else f"{name}-subset")


def mismatch(results: Results, images: Sequence[CaptionedImage], split: str) -> str:
    """Names the missing and the extra images; "" if there are none."""
    due = [image.id for image in split_references(images, split).images]
    missing = [image for image in due if image not in results.captions]
    extra = [
        *results.unknown,
        *(i.id for i in images if i.split != split and i.id in results.captions),
    ]
    where = f"split {split}" if split else "the references"
    lines = [
        f"is missing {len(missing):,} of the {len(due):,} images of {where}: {some_of(missing)}.",
        f"has {len(extra):,} extra image ids, which are not in {where}: {some_of(extra)}.",
    ]
    found = (line for line, ids in zip(lines, (missing, extra), strict=True) if ids)
    return "\n".join(f"{results.path} {line}" for line in found)


def captions_of(results: Results, references: References) -> list[str]:
    return [results.captions[image.id] for image in references.images]
