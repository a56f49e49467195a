"""Fits a run's confidence to its validation split, and says how well that orders the captions."""

from collections.abc import Sequence

import numpy as np

from caption_core.captioner import Captioner
from caption_core.cider.corpus import SplitCider
from caption_core.runtime.devices import is_lead_host
from caption_core.training.validator import can_choose_by
from caption_core.writing.confidence import NAME, Calibration, Draft
from input_pipeline import Dataset
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.json_files import write_json


def calibrate(captioner: Captioner, dataset: Dataset, drafts: Sequence[Draft]) -> str:
    """`drafts` are of the whole validation split. Returns a sentence, if there is enough of it."""
    if not can_choose_by(dataset):
        return ""
    cider, split = SplitCider(dataset, "val"), dataset.schema.vocabulary.tokenize
    draft_of = dict(zip(dataset.indices("val").tolist(), drafts, strict=True))
    drafts = [draft_of[index] for index in cider.images]
    known = [{w.lower() for text in dataset.captions(n) for w in split(text)} for n in cider.images]
    captioner.calibration = calibration = Calibration.fit(drafts, known)
    if is_lead_host():
        document = {captioner.stored.weights_name: vars(calibration)}
        write_json(captioner.runs[0].path / ASSETS_FOLDER / NAME, document)

    scores = np.array(cider.each({index: draft_of[index].caption for index in cider.images}))
    right = np.array([sum(w in its for w in d.words) for d, its in zip(drafts, known, strict=True)])
    written = np.array([len(draft.words) for draft in drafts])
    order = np.argsort([-calibration.row(draft)["confidence"] for draft in drafts], kind="stable")
    surest, least = (
        f"CIDEr {100 * scores[third].mean():.1f}, with "
        f"{right[third].sum() / max(1, written[third].sum()):.0%}"
        for third in (order[: len(order) // 3], order[-(len(order) // 3) :])
    )
    return (
        f"By confidence, the surest third of these captions has {surest} of the model's own words "
        f"in a reference. The least sure third has {least}."
    )
