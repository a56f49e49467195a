"""Which changes of config a run under way can take. Each is refused, or announced."""

from ml_collections import ConfigDict

from caption_core.runs.folder import RunFolder, Stored
from caption_core.settings import flatten
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log

# These decide the weights' shapes, where they began, or which batch a step number stands for.
_FIXED = ("seed", "init_from", "model.", "data.max_words", "data.buckets")
_OF_XE = ("xe.", "loss.", "data.captions_per_image")


def check_resume(
    run: RunFolder, stored: Stored, config: ConfigDict, dataset: Dataset, stage: str
) -> None:
    """`stage` is the one that the run's checkpoint is in."""
    before, now = flatten(stored.config), flatten(config)
    refused, accepted = [], []
    if dataset.fingerprint != stored.fingerprint:
        same_words = dataset.schema.vocabulary.known_words == stored.schema.vocabulary.known_words
        refused.append(
            f"{dataset.path} is another dataset" + ", with another vocabulary" * (not same_words)
        )
    for key in now:
        if now[key] != before[key]:
            change = f"{key}: {before[key]!r} -> {now[key]!r}"
            if reason := _why_refused(key, stage):
                refused.append(f"{change} ({reason})")
            else:
                accepted.append(change + _why_idle(key, config))
    if refused:
        raise UserError(
            f"{run} cannot resume with these differences:\n  "
            + "\n  ".join(refused)
            + f"\nUndo them, or start a new --workdir with --config.init_from={run}."
        )
    for change in accepted:
        log.info(f"Changed from here on: {change}")


def _why_refused(key: str, stage: str) -> str:
    # Only XE uses dropout.
    is_dropout = key.startswith("model.") and key.endswith("dropout")
    if stage == "rl" and (is_dropout or key.startswith(_OF_XE)):
        return "the run has left the xe stage"
    if key.startswith(_FIXED) and not is_dropout:
        return "fixed for the whole run"
    if key in (f"{stage}.batch_size", f"{stage}.average"):
        return "fixed once its stage has begun"
    return ""


def _why_idle(key: str, config: ConfigDict) -> str:
    section, _, name = key.partition(".")
    if name == "epochs" and config[section].steps is not None:
        return f", with no effect while {section}.steps is set"
    if name in ("decay_rate", "decay_epochs") and config[section].schedule != "step":
        return f", with no effect unless {section}.schedule is step"
    if key == "patience" and config.xe.steps is not None and config.rl.steps is not None:
        return ", with no effect while steps are set"
    return ""
