"""From the config to one stage's length, batches, optimiser and compiled step."""

import contextlib
import functools
import math
from collections.abc import Callable, Generator
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from caption_core.cider.ngram_table import NgramTable
from caption_core.family import Family
from caption_core.runs.checkpoints import Arrays, fill_optimizer_state
from caption_core.runs.progress import Progress
from caption_core.runtime.devices import AXIS, Devices
from caption_core.training.loss_scale import LossScale
from caption_core.training.optimizer import make_optimizer, make_schedule
from caption_core.training.reinforce import make_rl_step
from caption_core.training.rewards import make_reward
from caption_core.training.step import Metrics, TrainState, make_xe_step
from caption_core.training.validator import can_choose_by
from input_pipeline import Batch, Dataset
from input_pipeline.data.loaders import LOADERS
from input_pipeline.data.order import STAGES, BatchPlan


class Stage:
    """The stage that `name` names: xe or rl."""

    def __init__(
        self, name: str, config: ConfigDict, family: Family, dataset: Dataset, devices: Devices
    ) -> None:
        self.name, self.settings = name, config[name]
        self._config, self._family, self._dataset, self._devices = config, family, dataset, devices
        self.plan = BatchPlan(
            family.spelled(dataset) if name == "xe" else dataset,  # RL's references are words
            split="train",
            batch_size=self.settings.batch_size,
            stage=name,
            seed=config.seed,
            captions_per_image=config.data.captions_per_image,
            max_words=config.data.max_words,
            inputs=(*family.inputs(config, dataset.schema), *dataset.held),
            buckets=config.data.buckets,
            regions_per_image=config.data.regions_per_image,
        )
        per_epoch = max(self.plan.steps_per_epoch, config.min_epoch_steps)
        steps = self.settings.steps
        self.steps: int = math.ceil(self.settings.epochs * per_epoch) if steps is None else steps
        self.patience: int = config.patience if steps is None and can_choose_by(dataset) else 0
        self.eval_every: int = config.eval_every or per_epoch
        # A stage goes past this step only if validation shows it to be ahead of the one before.
        self.trial = math.ceil(self.settings.trial * self.steps) if steps is None else 0
        if self.trial and not can_choose_by(dataset):
            self.steps, self.trial = self.trial, 0
        self.schedule = make_schedule(self.settings, self.steps, per_epoch)
        self.optimizer = make_optimizer(
            self.settings, self.schedule, max(1, self.steps), config.dtype
        )

    def is_out_of_patience(self, progress: Progress) -> bool:
        return 0 < self.patience <= progress.stale_validations

    def has_failed_trial(self, progress: Progress) -> bool:
        is_behind = progress.best_score <= progress.earlier_score
        return 0 < self.trial == progress.validated_step and is_behind

    def is_over(self, progress: Progress) -> bool:
        has_stopped = self.is_out_of_patience(progress) or self.has_failed_trial(progress)
        return progress.step >= self.steps or has_stopped

    def initial_state(
        self, weights: Arrays, step: int = 0, optimizer: Arrays | None = None
    ) -> TrainState:
        """Replicated, with a fresh optimiser unless a checkpoint's is given."""
        if optimizer is None:
            optimizer_state = jax.jit(self.optimizer.init)(weights)
        else:
            outline = jax.eval_shape(self.optimizer.init, weights)
            # A checkpoint that was not in float16 has no loss scale.
            optimizer_state = fill_optimizer_state(outline, LossScale()._asdict() | optimizer)
        key = jax.random.fold_in(jax.random.PRNGKey(self._config.seed), STAGES.index(self.name))
        frozen = dict(self._family.outline(self._config, self._dataset.schema).read_frozen())
        fields: tuple[Any, ...] = (weights, optimizer_state, np.int32(step), key, frozen)
        return self._devices.replicate(TrainState(*fields))

    @functools.cached_property
    def program(self) -> tuple[Callable, tuple[Any, ...]]:
        """The compiled step, and the arguments that follow its state and batch."""
        config, settings = self._config, self.settings
        model = self._family.outline(config, self._dataset.schema)
        layout = {"accumulation": settings.accumulation, "axis_name": AXIS}
        if self.name == "xe":
            step = make_xe_step(model, self._family.objective(config), self.optimizer, **layout)
            return self._devices.compile(step, donate=True), ()
        step = make_rl_step(
            model,
            self.optimizer,
            reward_fn=make_reward(config, self._family, self._dataset.schema),
            max_words=config.data.max_words,
            samples=settings.samples,
            baseline=settings.baseline,
            temperature=settings.temperature,
            advantage=settings.advantage,
            candidates=settings.candidates,
            **layout,
        )
        table = NgramTable.from_dataset(self._dataset, "train", settings.reward_end_token)
        return self._devices.compile(step, donate=True), (self._devices.replicate(table),)

    def step(self, state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
        """Starts one update, and returns at once. `state` is donated."""
        compiled, extras = self.program
        precision = self._config.matmul_precision or jax.default_matmul_precision.value
        with jax.default_matmul_precision(precision):
            return compiled(state, batch, *extras)

    def batches(self, start_step: int) -> Generator[Batch, None, None]:
        """On the devices, up to the end of the stage."""
        rows = self._devices.rows_of(self.settings.batch_size, self.settings.accumulation)
        loader = LOADERS[self._config.data.loader](self.plan, range(start_step, self.steps), rows)
        with contextlib.closing(loader):
            yield from self._devices.prefetch(loader)
