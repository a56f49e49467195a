"""An export is a run with one set of weights and a model card, and nothing to resume from."""

from pathlib import Path
from typing import Any

from caption_core.config import settings
from caption_core.family import Family
from caption_core.runs import orbax_files
from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.model_card import model_card, scores_section
from input_pipeline import UserError
from input_pipeline.data import store
from input_pipeline.errors import log
from input_pipeline.json_files import read_json, write_json, writing

_SCORES = "eval/val_scores.json"


def export(run: RunFolder, out: Path, stage: str | None, family: Family) -> Best:
    """Returns the weights that it chose."""
    if out.parts and out.parts[0] in ("gs:", "s3:"):
        raise UserError("An export is written to a local folder. Give one, and upload it then.")
    store.check_destination(out)
    stored, best = run.read(family), Checkpoints(run).best(stage)
    run.outline_for(family, stored, best.weights)
    # Paths on this machine mean nothing on another, and are nobody else's business.
    stored.config.init_from = ""
    if stored.config.data.path != settings.TOY_WORLD:
        stored.config.data.path = ""
    scores = _scores_of(run, best)

    with writing(out), store.new_folder(out) as folder:
        copy = RunFolder(folder)
        copy.write_like(run, stored.config)
        Checkpoints(copy).save_best(best)
        for marker in folder.rglob(orbax_files.MARKER):  # Orbax writes its own path in each
            marker.write_bytes(b"")
        if scores:
            (folder / _SCORES).parent.mkdir()
            write_json(folder / _SCORES, scores, indent=1)
        card = model_card(family, stored, best, scores)
        (folder / "README.md").write_text(card, encoding="utf-8")
    return best


def _scores_of(run: RunFolder, best: Best) -> dict[str, Any] | None:
    """What `evaluate` saved, if that is of these weights and whole."""
    path = run.path / _SCORES
    if not path.exists():
        return None
    try:
        scores = read_json(path)
        if [scores["settings"][key] for key in ("stage", "step")] != [best.stage, best.step]:
            return None
        scores_section(best, scores)
    except (UserError, OSError, LookupError, TypeError, ValueError):
        log.warning(
            f"warning: {path} is damaged, so the model card has only the greedy CIDEr-D. For all "
            "the scores, run evaluate and export again."
        )
        return None
    return scores
