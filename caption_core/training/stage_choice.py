"""Which stage's weights a finished run hands back: XE's, unless RL is clearly ahead."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict

from caption_core.captioner import load
from caption_core.cider.corpus import SplitCider
from caption_core.family import Family
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.training.validator import FEWEST_TO_CHOOSE_BY, can_choose_by
from input_pipeline import Dataset
from input_pipeline.data.order import STAGES
from input_pipeline.errors import log

# Standard errors. Between two equal models, RL would be kept one time in twenty.
_MARGIN = 1.645


def choose_stage(config: ConfigDict, family: Family, dataset: Dataset, run: RunFolder) -> None:
    """Records the choice in the run, and says why. A run of one stage has nothing to choose."""
    checkpoints = Checkpoints(run)
    if len(checkpoints.best_steps()) < len(STAGES):
        return
    choice: dict[str, Any] | None = checkpoints.choice()
    if not choice or choice.get("decode") != config.decode.to_dict():
        stage, reason = _decide(family, dataset, run)
        choice = {"stage": stage, "reason": reason, "decode": config.decode.to_dict()}
        checkpoints.save_choice(choice)
    other = next(stage for stage in STAGES if stage != choice["stage"])
    log.info(
        f"Keeping the {choice['stage']} weights: {choice.get('reason')}. "
        f"--stage {other} gives the others."
    )


def _decide(family: Family, dataset: Dataset, run: RunFolder) -> tuple[str, str]:
    if not can_choose_by(dataset):
        return (
            "rl",
            f"they are the last, and under {FEWEST_TO_CHOOSE_BY} validation images cannot choose",
        )
    cider = SplitCider(dataset, "val")
    examples = list(dataset.read(cider.images))
    scores = []
    for stage in STAGES:
        captions = load(run.path, stage, family=family).caption(examples)
        scores.append(np.array(cider.each(dict(zip(cider.images, captions, strict=True)))))
    return compare_stages(*scores)


def compare_stages(xe: np.ndarray, rl: np.ndarray) -> tuple[str, str]:
    """The stage to keep, and why, by a one-sided paired test on each image's CIDEr."""
    gains = rl - xe
    noise = _MARGIN * gains.std(ddof=1) / np.sqrt(len(gains))
    is_ahead = gains.mean() > noise
    return "rl" if is_ahead else "xe", (
        f"with the run's own decoding, validation CIDEr is {100 * xe.mean():.1f} after xe and "
        f"{100 * rl.mean():.1f} after rl, so rl is {'' if is_ahead else 'not '}ahead by more than "
        f"the split's noise of {100 * noise:.1f}"
    )
