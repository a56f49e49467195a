"""What an export tells of its quality: its stored validation scores, and never a caption."""

import re
from typing import Any

from caption_core.runs.folder import entries_of
from caption_core.runs.stored_captions import Decoding
from caption_core.runs.stored_model import StoredModel
from caption_core.runs.upgrade import upgrade_facts
from caption_core.scoring.measuring import KEYS
from input_pipeline import UserError
from input_pipeline.errors import log
from input_pipeline.json_files import read_json

FILE = "scores.json"
_COUNTS = ("twins", "left_out")


def facts_of(model: StoredModel, decoding: Decoding) -> dict[str, Any] | None:
    """From the fullest evaluation of these weights with this decoding, on the run's own data."""

    def is_of_these(scores: dict[str, Any]) -> bool:
        used, best = scores["settings"], model.best
        weights = (used["split"], used["runs"], used["stage"], used["step"])
        return weights == ("val", 1, best.stage, best.step) and Decoding.of(used) == decoding

    found = []
    if FILE in model.assets and is_of_these(facts := model.assets.document(FILE)):
        found.append(upgrade_facts(facts))
    for path in entries_of(model.folder.path / "eval") if model.folder else ():
        if re.fullmatch(r"val(?!.*_data-)(_.*)?_scores\.json", path.name):
            try:
                if is_of_these(scores := read_json(path)):
                    found.append(_shareable(scores))
            except (UserError, LookupError, TypeError, ValueError):
                log.warning(f"{path} is damaged, so the model card does without it.")
    return max(found, key=len, default=None)


def _shareable(scores: dict[str, Any]) -> dict[str, Any]:
    """Picked one by one: other entries may name images."""
    used, held_out = scores["settings"], scores.get("held_out", {})
    keys = ["split", "runs", "stage", "step", *Decoding._fields]
    facts: dict[str, Any] = _metrics(scores) | {key: int(held_out.get(key, 0)) for key in _COUNTS}
    facts["images"] = int(used["images_scored"])
    facts["settings"] = {key: used[key] for key in keys if key in used}
    if "signature" in scores:
        facts["signature"] = str(scores["signature"])
    if yardsticks := scores.get("yardsticks"):
        facts["nearest_training_image"] = _metrics(yardsticks["nearest_training_image"])
        if fewer := yardsticks["one_reference_fewer"]:
            facts["one_reference_fewer"] = {k: _metrics(fewer[k]) for k in ("model", "annotator")}
    return facts


def _metrics(scores: dict[str, Any]) -> dict[str, float]:
    return {key: float(scores[key]) for key in KEYS if scores.get(key) is not None}
