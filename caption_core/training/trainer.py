"""A whole run: cross-entropy, then REINFORCE from its best weights, then scores."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Sequence

from ml_collections import ConfigDict

from caption_core.captioner import Captioner
from caption_core.config import settings
from caption_core.config.recipe_files import Origin, given_keys, origin_of
from caption_core.decoding.word_rules import refuse_for_subwords
from caption_core.evaluation import Evaluation, evaluate
from caption_core.family import Family
from caption_core.modeling.model import frozen_of, weights_of
from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.habits import keep_habits
from caption_core.runs.metrics_log import Callback, MetricsLog
from caption_core.runs.ngrams import keep_ngrams
from caption_core.runs.progress import Progress
from caption_core.runs.stored_model import StoredModel, open_model
from caption_core.runs.trained_on import keep_trained_on
from caption_core.runtime.devices import (
    Devices,
    from_lead_host,
    is_lead_host,
    of_all_hosts,
    wait_for_all_hosts,
)
from caption_core.training.calibrating import calibrate
from caption_core.training.first_weights import first_weights
from caption_core.training.loop import StageLoop
from caption_core.training.precomputing import with_fixed_parts
from caption_core.training.resuming import check_resume, keep_origin, resumed_config
from caption_core.training.rewards import make_reward, try_own_reward
from caption_core.training.stage import Stage
from caption_core.training.stage_choice import choose_stage
from caption_core.training.transfer import count_true_epochs, keep_what_weights_expect
from caption_core.training.validator import (
    FEWEST_TO_CHOOSE_BY,
    Validator,
    can_choose_by,
    has_collapsed,
)
from input_pipeline import Dataset, UserError
from input_pipeline.data.lengths import caption_lengths, enough_words
from input_pipeline.data.order import STAGES, captioned_images
from input_pipeline.data.remote import is_url, locate
from input_pipeline.errors import log, log_to_stderr
from input_pipeline.process import open_devices

_FEWEST_DERIVED_WORDS = 20  # room for a prefix, however short the captions are


def train(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    *,
    family: Family,
    callbacks: Sequence[Callback] = (),
) -> Captioner:
    """Train through XE and RL, and return the better stage's best weights, ready to caption.

    Args:
      config: From `get_config`, with any changes.
      workdir: The run's folder. A run in it is resumed with its own settings, under those that
        the caller has set in `config`.
      family: The kind of model.
      callbacks: Each is called with every new line of metrics.jsonl, as a dict, on the first host.
    """
    return train_and_evaluate(config, workdir, family, callbacks)[0]


def train_and_evaluate(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    family: Family,
    callbacks: Sequence[Callback] = (),
    *,
    yardsticks: bool = False,
    encoder: str | None = None,
) -> tuple[Captioner, Evaluation]:
    """`train`, and the scores of what it returns on the validation split.

    `encoder` is a copy of the one that made the dataset's features.
    """
    log_to_stderr()
    open_devices()
    given, origin = given_keys(config), origin_of(config)
    run = RunFolder(workdir)
    run.check_is_ours()
    if resuming := run.has_begun:
        config = resumed_config(run, run.config(family), config)
    config = _resolve(config, family)
    has_own_prompt = "model.prompt" in given and "model.lead_in" not in given
    if has_own_prompt and "lead_in" in config.model and not resuming:
        config.model.lead_in = ""  # the recipe's begins the answer to another question
    if not (is_toy := config.data.path == settings.TOY_WORLD):
        # Before the folder is made, so that a mistake leaves nothing behind.
        dataset = run.open_dataset(config.data.path)
        if encoder:  # a model that is read from it finds it from here on
            family.outline(config, family.with_copy(dataset.schema, encoder))
        _fit_to_data(config, family, dataset)
    with run.locked() if is_lead_host() else contextlib.nullcontext():
        if is_toy and is_lead_host():
            run.open_dataset(config.data.path)  # which generates it
        wait_for_all_hosts("dataset")
        if is_toy:
            dataset = run.open_dataset(config.data.path)
            _fit_to_data(config, family, dataset)
        if config.init_from and not resuming:
            if "min_epoch_steps" not in given:
                count_true_epochs(config, dataset)
            keep_what_weights_expect(config, family, given)
        _train_stages(config, family, dataset, run, given, origin, callbacks, encoder)
        drafts = choose_stage(config, family, dataset, run)
        captioner = Captioner([open_model(run.path, family, None, {})], all_hosts=True)
        drafts = drafts or captioner.drafts(dataset.examples("val"))
        thirds = calibrate(captioner, dataset, drafts)
        captions = [draft.caption for draft in drafts]
        scores = evaluate(captioner, dataset, "val", captions=captions, yardsticks=yardsticks)
        return captioner, dataclasses.replace(scores, thirds=thirds)


def closing_text(evaluation: Evaluation) -> str:
    failure = "\nThis model writes one caption for nearly every image: its training has failed."
    text = f"{evaluation}\n{evaluation.thirds}".rstrip()
    return text + failure * has_collapsed(evaluation.captions)


def _resolve(config: ConfigDict, family: Family) -> ConfigDict:
    """A checked copy, with paths that hold from any folder."""
    config = settings.assign(family.defaults(), settings.flatten(config))
    settings.check_config(config)
    settings.check_value("family", config.family, settings.one_of(family.defaults().family))
    if config.data.path not in ("", settings.TOY_WORLD):
        place = locate(config.data.path)
        config.data.path = str(place if is_url(place) else place.resolve())
    if config.init_from:
        config.init_from = str(RunFolder(config.init_from))
    return config


def _takes_no_steps(config: ConfigDict) -> bool:
    """Such a run holds a pretrained model as it is, to compare others with."""
    return not any(config[s].epochs if config[s].steps is None else config[s].steps for s in STAGES)


def _fit_to_data(config: ConfigDict, family: Family, dataset: Dataset) -> None:
    """Fill in what `config` leaves to the data, and check that the two suit each other."""
    captioned_images(dataset, "train")
    spelled = family.spelled(dataset)
    refuse_for_subwords(config, spelled.schema.vocabulary, config.decode.consensus)
    if config.data.max_words is None:
        enough = enough_words(caption_lengths(spelled, "train"))
        config.data.max_words = min(max(enough, _FEWEST_DERIVED_WORDS), settings.MOST_WORDS)
    for key in ("length_penalty", "rl_length_penalty"):
        penalty = config.decode[key] or 0
        settings.check_length_penalty(f"decode.{key}", penalty, config.data.max_words)
    dataset.schema.require(family.inputs(config, dataset.schema), dataset.path)
    model = family.outline(config, dataset.schema)
    if _takes_no_steps(config) and not frozen_of(model):
        raise UserError("Both stages have no steps. Raise xe.steps or rl.steps.")
    if not (weights_of(model) or _takes_no_steps(config)):
        raise UserError("With these model settings, every weight is frozen: none can be trained.")
    family.objective(config)
    make_reward(config, family, dataset.schema)


def _train_stages(
    config: ConfigDict,
    family: Family,
    dataset: Dataset,
    run: RunFolder,
    given: set[str],
    origin: Origin | None,
    callbacks: Sequence[Callback],
    encoder: str | None,
) -> None:
    """`given` are the keys that the user set."""
    devices, checkpoints = Devices(config.parallelism), Checkpoints(run)
    dataset = dataset.carrying(family.cues_for(config, dataset.schema, dataset.facts, None))
    stages = [Stage(name, config, family, dataset, devices) for name in STAGES]
    if family.reward and stages[-1].steps:
        try_own_reward(config, family, dataset.schema, stages[-1].plan.batch(0))
    _describe(config, family, family.spelled(dataset), devices)

    checkpoint = checkpoints.latest()
    at = checkpoint.progress if checkpoint else None
    if len(of_all_hosts(at.step * len(STAGES) + STAGES.index(at.stage) if at else -1)) > 1:
        raise UserError(f"The hosts read different checkpoints in {run}. Is that folder shared?")
    if checkpoint:
        weights, optimizer, progress = checkpoint
        stage = stages[STAGES.index(progress.stage)]
        last = Best(weights, progress.stage, progress.step, progress.best_score)
        stored = StoredModel.read(run, family, best=last)
        stored.outline()  # which finds an edit to config.json
        check_resume(run, stored, config, dataset, stage, progress, given)
        log.info(f"Resuming from {progress.stage} step {progress.step:,}")
    else:
        _warn_of_idle_settings(config, family, given)
        first = functools.cache(lambda: first_weights(config, family, dataset, encoder))
        if config.init_from:
            first()  # since Orbax reads only when all hosts do
        weights = from_lead_host(first, weights_of(family.outline(config, dataset.schema)))
        optimizer, progress = None, Progress("xe")
    del checkpoint

    wait_for_all_hosts("read")  # before the lead writes
    metrics_log = None
    if is_lead_host():
        run.write(family, config, dataset)
        keep_trained_on(run, dataset, config.init_from, resuming=optimizer is not None)
        if origin:
            keep_origin(run, origin)
        if config.decode.consensus:
            keep_ngrams(run, dataset)
        keep_habits(run, config, family.spelled(dataset))
        checkpoints.rewind(progress)
        metrics_log = MetricsLog(run, progress, callbacks)
    checkpoints.mend_best(progress)

    current, *later = stages[STAGES.index(progress.stage) :]
    if not current.is_over(progress) or any(stage.steps for stage in later):
        dataset = with_fixed_parts(config, family, dataset, devices)
    if dataset.held:
        stages = [Stage(name, config, family, dataset, devices) for name in STAGES]
    validator = Validator(config, family, dataset, devices)
    for stage in stages[STAGES.index(progress.stage) :]:
        if stage.name != progress.stage:
            if not stage.steps:
                break
            if progress.best_steps:
                weights = checkpoints.best(progress.stage).weights
            optimizer, progress = None, progress.next_stage(stage.name)
        if stage.steps or progress.step or _takes_no_steps(config):
            epochs = stage.steps / stage.plan.steps_per_epoch
            log.info(f"{stage.name}: {stage.steps:,} steps, or {epochs:.3g} epochs")
            state = stage.initial_state(weights, progress.step, optimizer)
            StageLoop(
                config, stage, devices, validator, checkpoints, metrics_log, progress, state
            ).run()
            del state


def _warn_of_idle_settings(config: ConfigDict, family: Family, given: set[str]) -> None:
    defaults = settings.flatten(family.defaults())
    for key, value in settings.flatten(config).items():
        if key in given and value != defaults[key] and (reason := settings.why_idle(key, config)):
            log.warning(f"{key}={value} has no effect {reason}.")


def _describe(config: ConfigDict, family: Family, dataset: Dataset, devices: Devices) -> None:
    schema = dataset.schema
    model = family.outline(config, schema)
    count, frozen = (sum(x.size for x in of(model).values()) for of in (weights_of, frozen_of))
    parameters = f"{count:,} parameters" + f" and {frozen:,} frozen ones" * bool(frozen)
    log.info(
        f"{family.name}: {parameters}, in {config.dtype} on {devices}; "
        f"reads {', '.join([*family.inputs(config, schema), *schema.facts.names])}\n"
        f"{'Synthetic data' if dataset.synthetic else 'Data'}: {dataset.path}; "
        f"{len(dataset.indices('train')):,} training images, "
        f"{schema.vocabulary.word_count:,} {schema.vocabulary.unit}"
    )
    whole = (caption_lengths(dataset, "train") <= config.data.max_words).mean()
    log.info(
        f"data.max_words={config.data.max_words} keeps {whole:.1%} of the training captions whole"
    )
    if not can_choose_by(dataset):
        log.warning(
            f"The validation split has fewer than {FEWEST_TO_CHOOSE_BY} captioned images, too few "
            "to choose weights by. The last weights are kept, and no stage stops early. To choose "
            "the best, give prepare or fit a larger --val-fraction."
        )
