"""Whether a model of the changed collection takes the earlier one's place."""

import dataclasses
from collections.abc import Mapping

from caption_core.captioner import Captioner
from caption_core.cider.corpus import SplitCider
from caption_core.evaluation import Evaluation
from caption_core.fitting.workdir import Workdir
from caption_core.runs.stored_model import StoredModel
from caption_core.scoring.estimates import CONFIDENCE, Estimator
from caption_core.scoring.metric import mean_of
from input_pipeline.photos.encoded import EncodedPhotos


def choose_between(
    workdir: Workdir,
    new: Evaluation,
    old_splits: Mapping[str, str],
    earlier_model: StoredModel,
    always_replace: bool,
) -> tuple[Evaluation, str]:
    """The new model knows the user's corrections, so only one that is surely worse waits.

    `old_splits` are those of the earlier model, by today's names.
    Returns `new` as it then is, and why.
    """
    candidate, dataset = workdir.candidate, new.dataset
    assert candidate
    cider, names = SplitCider(dataset, "val"), dataset.file_names
    images = [index for index in cider.images if old_splits.get(names[index]) != "train"]
    # From the encoder's output, as the earlier model has concepts, names and scenes of its own.
    old = Captioner([earlier_model])
    store = EncodedPhotos(workdir.encoded)
    digests = [candidate.photos[names[index]] for index in images]
    examples = [old.photo_reader.example(store.arrays(digest)) for digest in digests]
    told = zip(examples, images, strict=True)
    examples = [dataclasses.replace(each, facts=dataset.facts[index]) for each, index in told]
    old_captions = dict(zip(images, old.caption(examples), strict=True))
    new_captions = dict(zip(new.images, new.captions, strict=True))
    is_worse, verdict = False, "The earlier model trained on all of today's validation photos."
    if images:
        before, after = (
            mean_of(cider.each({index: captions[index] for index in images}))
            for captions in (old_captions, new_captions)
        )
        p_value = Estimator({"old": [before], "new": [after]}).difference("new", "old").p_value
        is_sure = p_value < 1 - CONFIDENCE
        is_worse = is_sure and after.score < before.score
        verdict = (
            f"CIDEr on the same {len(images):,} validation photos: {100 * before.score:.1f} "
            f"before, and {100 * after.score:.1f} now. That is "
            f"{'more than' if is_sure else 'within'} chance (p = {p_value:.2g}, paired)."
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
