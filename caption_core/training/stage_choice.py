"""Which stage's weights a finished run hands back: those that score higher on validation."""

from ml_collections import ConfigDict

from caption_core.captioner import Captioner
from caption_core.cider.corpus import SplitCider
from caption_core.family import Family
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.stored_model import open_model
from caption_core.training.validator import FEWEST_TO_CHOOSE_BY, can_choose_by
from caption_core.writing.confidence import Draft
from input_pipeline import Dataset
from input_pipeline.data.order import STAGES
from input_pipeline.errors import log


def choose_stage(
    config: ConfigDict, family: Family, dataset: Dataset, run: RunFolder
) -> list[Draft] | None:
    """Records the choice in the run, and says why. A run of one stage has nothing to choose.

    Returns:
      The chosen weights' captions of the validation split, if choosing took them.
    """
    checkpoints = Checkpoints(run)
    if len(checkpoints.best_steps()) < len(STAGES):
        return None
    choice, captions = checkpoints.choice(), None
    if not choice or choice.get("decode") != config.decode.to_dict():
        stage, reason, captions = _decide(family, dataset, run)
        choice = {"stage": stage, "reason": reason, "decode": config.decode.to_dict()}
        checkpoints.save_choice(choice)
    other = next(stage for stage in STAGES if stage != choice["stage"])
    log.info(
        f"Keeping the {choice['stage']} weights: {choice.get('reason')}. "
        f"--stage {other} gives the others."
    )
    return captions


def _decide(
    family: Family, dataset: Dataset, run: RunFolder
) -> tuple[str, str, list[Draft] | None]:
    if not can_choose_by(dataset):
        few = f"under {FEWEST_TO_CHOOSE_BY} validation images"
        return "rl", f"they are the last, and {few} cannot choose", None
    cider, images = SplitCider(dataset, "val"), dataset.indices("val").tolist()
    examples, captions, scores = dataset.examples("val"), {}, {}
    for stage in STAGES:
        members = [open_model(run.path, family, stage, {})]
        captions[stage] = Captioner(members, stage, all_hosts=True).drafts(examples)
        by_image = dict(zip(images, captions[stage], strict=True))
        scores[stage] = 100 * cider.mean([by_image[image].caption for image in cider.images])
    stage = max(STAGES, key=scores.__getitem__)
    reason = (
        f"with the run's own decoding, validation CIDEr is {scores['xe']:.1f} after xe and "
        f"{scores['rl']:.1f} after rl"
    )
    return stage, reason, captions[stage]
