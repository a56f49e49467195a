"""A run goes on from its own config. Each change to that is refused, or announced."""

from ml_collections import ConfigDict

from caption_core.config.recipe_files import Origin, given_keys, origin_of
from caption_core.config.settings import assign, flatten, why_idle
from caption_core.runs.folder import RunFolder
from caption_core.runs.progress import Progress
from caption_core.runs.stored_model import StoredModel
from caption_core.training.stage import Stage
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log
from input_pipeline.json_files import read_json, write_json

# These decide the weights' shapes, where they began, or which batch a step number stands for.
_FIXED = ("seed", "min_epoch_steps", "model.", "data.max_words", "data.buckets")
_OF_XE = ("xe.", "loss.", "data.captions_per_image")
_ORIGIN = "recipe.json"


def keep_origin(run: RunFolder, origin: Origin) -> None:
    write_json(run.path / _ORIGIN, origin._asdict())


def resumed_config(run: RunFolder, stored: ConfigDict, config: ConfigDict) -> ConfigDict:
    """`stored` with what the user sets in `config`, whatever its recipe says by now."""
    before, now, given = flatten(stored), flatten(config), given_keys(config)
    if (origin := origin_of(config)) and (began := _stored_origin(run)):
        # Another recipe is meant whole, and a line that has left the user's file is an edit too.
        given |= set(began.edits if began.recipe == origin.recipe else now)
    if not now["data.path"]:
        given.discard("data.path")
    unset = {key for key in ("data.path", "data.max_words") if now[key] in ("", None)}
    if kept := [key for key in now if key not in given | unset and now[key] != before.get(key)]:
        values = " ".join(f"{key}={before.get(key)}" for key in kept)
        log.info(f"The run keeps its own settings, where the recipe has others: {values}")
    return assign(stored, {key: now[key] for key in now if key in given})


def _stored_origin(run: RunFolder) -> Origin | None:
    try:
        return Origin(**read_json(run.path / _ORIGIN))
    except (UserError, OSError, TypeError):  # then any recipe may be the run's own
        return None


def check_resume(
    run: RunFolder,
    stored: StoredModel,
    config: ConfigDict,
    dataset: Dataset,
    stage: Stage,
    progress: Progress,
    given: set[str],
) -> None:
    """`stage` is the one that `progress` is in, under the new config. The user set `given`."""
    before, now = flatten(stored.config), flatten(config)
    refused, accepted = [], []
    if dataset.fingerprint != stored.fingerprint:
        same_words = dataset.schema.vocabulary.known_words == stored.schema.vocabulary.known_words
        also = "" if same_words else ", with another vocabulary"
        refused.append(f"{dataset.path} is another dataset{also}")
    sources = dataset.schema.sources  # the fingerprint leaves out what was attached
    for name in stage.plan.fields:
        if name in dataset.schema.extras and sources[name] != stored.schema.sources.get(name):
            refused.append(f"{dataset.path} has other values as {name}")
    for key in now:
        if now[key] != before[key]:
            change = f"{key}: {before[key]!r} -> {now[key]!r}"
            if reason := _why_refused(key, stage, progress):
                refused.append(f"{change} ({reason})")
            elif reason := why_idle(key, config) or _why_too_late(key, stage, progress):
                if key in given:
                    accepted.append(f"{change}, which has no effect {reason}")
            else:
                accepted.append(change)
    if refused:
        raise UserError(
            f"{run} cannot resume with these differences:\n  "
            + "\n  ".join(refused)
            + f"\nUndo them, or start a new --workdir with {run.as_init_from}."
        )
    for change in accepted:
        log.info(f"Changed from here on: {change}")


def _is_length(key: str, stage: Stage) -> bool:
    return key in (f"{stage.name}.steps", f"{stage.name}.epochs")


def _why_refused(key: str, stage: Stage, progress: Progress) -> str:
    is_dropout = key.startswith("model.") and key.endswith("dropout")  # which only XE uses
    owner = "xe" if is_dropout or key.startswith(_OF_XE) else key.partition(".")[0]
    if owner == "xe" and stage.name == "rl":
        return "the run has left the xe stage"
    if key.startswith(_FIXED) and not is_dropout:
        return "fixed for the whole run"
    if key in (f"{stage.name}.batch_size", f"{stage.name}.average"):
        return "fixed once its stage has begun"
    if owner == stage.name and stage.is_over(progress) and not _is_length(key, stage):
        return f"the stage has ended; to go on, raise {stage.name}.steps too"
    return ""


def _why_too_late(key: str, stage: Stage, progress: Progress) -> str:
    if key == "init_from":
        return "on a run that has begun"
    if _is_length(key, stage) and stage.is_out_of_patience(progress):
        return "unless patience is raised too: the stage stopped early"
    return ""
