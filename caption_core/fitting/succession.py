"""Whether a model of the changed collection takes the earlier one's place."""

import dataclasses

import numpy as np

from caption_core.captioner import load
from caption_core.cider.corpus import SplitCider
from caption_core.evaluation import Evaluation
from caption_core.family import Family
from caption_core.fitting.workdir import Workdir
from input_pipeline.photos.encoded import EncodedPhotos


def choose_between(
    workdir: Workdir, new: Evaluation, family: Family, always_replace: bool
) -> tuple[Evaluation, str]:
    """Scores both on today's validation images, and acts. Returns `new` as it then is, and why."""
    current, candidate, dataset = workdir.current, workdir.candidate, new.dataset
    assert current
    assert candidate
    splits, cider = current.splits(), SplitCider(dataset, "val")

    def was_held_out(index: int) -> bool:
        name = dataset.file_names[index]
        return "train" not in (splits.get(candidate.photos[name]), splits.get(name))

    images = list(filter(was_held_out, cider.images))
    # From the encoder's output, as the earlier model has concepts, names and scenes of its own.
    old, store = load(workdir.path, family=family), EncodedPhotos(workdir.encoded)
    digests = [candidate.photos[dataset.file_names[index]] for index in images]
    examples = [old.photo_reader.example(store.arrays(digest)) for digest in digests]
    old_captions = dict(zip(images, old.caption(examples), strict=True))
    new_captions = dict(zip(new.images, new.captions, strict=True))
    is_worse, verdict = False, "The earlier model trained on all of today's validation photos."
    if images:
        before, after = (
            100 * np.mean(cider.each({index: captions[index] for index in images}))
            for captions in (old_captions, new_captions)
        )
        is_worse = bool(after < before)
        verdict = (
            f"CIDEr on the same {len(images):,} validation photos: {before:.1f} before, and "
            f"{after:.1f} now."
        )
    if is_worse and not always_replace:
        return new, (
            f"{verdict}\nThe earlier model keeps its place in {workdir.path}, and the new one is "
            f"in {candidate.folder}. To take it all the same, repeat this with --replace."
        )
    earlier = workdir.replace()
    moved = workdir.path / new.results_file.relative_to(candidate.folder)
    return dataclasses.replace(new, results_file=moved), (
        f"{verdict}\nThe new model is in {workdir.path}, and the earlier one in {earlier}."
    )
