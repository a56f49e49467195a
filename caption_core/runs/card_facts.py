"""What an export tells of its quality: its stored validation scores, and never a caption."""

from typing import Any

from caption_core.runs.checkpoints import Best
from caption_core.runs.folder import RunFolder, entries_of
from caption_core.runs.stored_captions import Decoding
from caption_core.scoring.measuring import KEYS
from input_pipeline import UserError
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import log
from input_pipeline.json_files import read_json

FILE = "scores.json"
_COUNTS = ("twins", "left_out")


def facts_of(run: RunFolder, best: Best, decoding: Decoding) -> dict[str, Any] | None:
    """From the fullest evaluation of these weights with this decoding, on the run's own data."""
    found = []
    for path in [run.contents / ASSETS_FOLDER / FILE, *entries_of(run.path / "eval")]:
        is_scores = path.name.startswith("val_") and path.name.endswith("_scores.json")
        if (is_scores and "_data-" not in path.name) or (path.name == FILE and path.exists()):
            try:
                scores = read_json(path)
                used = scores["settings"]
                weights = (used["split"], used["runs"], used["stage"], used["step"])
                if weights == ("val", 1, best.stage, best.step) and Decoding.of(used) == decoding:
                    scores.pop("examples", None)  # which earlier exports have
                    found.append(scores if path.name == FILE else _shareable(scores))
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
