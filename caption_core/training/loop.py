"""One stage's loop: steps, logs, validation, early stopping and checkpoints."""

import contextlib
import dataclasses
import math
import sys
import time
from typing import Any, NoReturn, cast

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from caption_core.runs.checkpoints import Best, Checkpoints
from caption_core.runs.metrics_log import MetricsLog
from caption_core.runs.progress import Progress
from caption_core.runtime.devices import Devices, is_lead_host
from caption_core.runtime.interrupts import Interrupts
from caption_core.training.optimizer import weights_to_validate
from caption_core.training.stage import Stage
from caption_core.training.step import Metrics, TrainState
from caption_core.training.validator import Validator
from input_pipeline import UserError
from input_pipeline.data.dataset import Dataset
from input_pipeline.errors import log, some_of
from input_pipeline.process import out_of_memory_hint

MAX_SKIPS_IN_A_ROW = 5
# The host stays this far ahead of the devices, so they never idle and a signal is soon answered.
_STEPS_AHEAD = 3


@dataclasses.dataclass
class _Stopwatch:
    """The time since the last log line, less validation and checkpoints."""

    images: int = 0
    seconds: float = 0.0
    waiting_for_data: float = 0.0


@dataclasses.dataclass
class StageLoop:
    config: ConfigDict
    stage: Stage
    devices: Devices
    validator: Validator
    checkpoints: Checkpoints
    metrics_log: MetricsLog | None  # None on all hosts but the lead
    progress: Progress
    state: TrainState

    def __post_init__(self) -> None:
        self._unread: list[Metrics] = []  # still on the devices
        self._stopwatch = _Stopwatch()
        self._saved_step = self.progress.step
        self._last_loss, self._collapsed = 0.0, False

    def run(self) -> None:
        """Train to the end of the stage, which always leaves a validation and a checkpoint."""
        name, progress = self.stage.name, self.progress
        cure = f"Raise {name}.accumulation, which keeps the batch but takes it in parts."
        with Interrupts() as interrupts, out_of_memory_hint(cure):
            if not self.stage.is_over(progress):
                self._take_steps(interrupts)
            if progress.validated_step != progress.step or name not in progress.best_steps:
                self._log_training()
                self._validate()
                self._save()
            if interrupts.requested(progress.step, last_chance=True):
                self._stop(interrupts)
        if progress.step < self.stage.steps and self.stage.has_failed_trial(progress):
            log.info(f"{name}: stopped early, as its trial did no better than the stage before")
        elif progress.step < self.stage.steps:
            log.info(f"{name}: stopped early, as {self.stage.patience} validations did no better")
        if self._collapsed:
            log.warning(
                f"{name} ended with one caption for nearly every validation image. Unless the "
                f"stage was very short, it has diverged: lower {name}.learning_rate in a new run."
            )

    def _take_steps(self, interrupts: Interrupts) -> None:
        stage, progress = self.stage, self.progress
        bar = tqdm(
            desc=stage.name,
            total=stage.steps,
            initial=progress.step,
            unit="step",
            disable=not is_lead_host(),
            # A log file gets a line now and then, rather than ten a second.
            mininterval=0.2 if sys.stderr.isatty() else 10,
            dynamic_ncols=True,
        )
        batches = stage.batches(progress.step)
        with bar, logging_redirect_tqdm([log]), contextlib.closing(batches):
            while not self.stage.is_over(progress):
                self._step(batches)
                bar.update()
                if progress.step % self.config.log_every == 0:
                    bar.set_postfix(self._log_training(), refresh=False)
                goes_on = progress.step < stage.steps  # `run` validates and saves the last step
                is_due = progress.step % stage.eval_every == 0 or progress.step == stage.trial
                if goes_on and is_due:
                    self._validate()
                    if stage.is_over(progress):
                        self._log_training()
                    self._save_if_healthy()
                elif goes_on and progress.step % self.config.checkpoint_every == 0:
                    self._save_if_healthy()
                if interrupts.requested(progress.step):
                    self._stop(interrupts)

    def _stop(self, interrupts: Interrupts) -> NoReturn:
        if self._saved_step != self.progress.step:
            self._save_if_healthy()
        log.warning(
            f"Stopped, and saved at {self.stage.name} step {self._saved_step:,}. "
            "Run the same command again to resume."
        )
        interrupts.stop()

    def _step(self, batches: Any) -> None:
        began = time.perf_counter()
        batch = next(batches)
        self._stopwatch.waiting_for_data += time.perf_counter() - began
        self.state, metrics = self.stage.step(self.state, batch)
        self._unread.append(metrics)
        if len(self._unread) > _STEPS_AHEAD:
            jax.block_until_ready(self._unread[-1 - _STEPS_AHEAD])
        self._stopwatch.images += len(self.stage.plan.images(self.progress.step)[0])
        self._stopwatch.seconds += time.perf_counter() - began
        self.progress.step += 1

    def _read_metrics(self) -> None:
        """Add the steps' metrics up in order, so that no sum depends on when this is called."""
        progress, began = self.progress, time.perf_counter()
        fetched, self._unread = self.devices.fetch(self._unread), []
        self._stopwatch.seconds += time.perf_counter() - began
        for step, metrics in enumerate(fetched, start=progress.step - len(fetched) + 1):
            if metrics.pop("overflowed", False):  # the loss scale was too high, and has fallen
                progress.skipped += 1
                continue
            if metrics.pop("skipped"):
                progress.skipped += 1
                progress.skipped_in_a_row += 1
                self._report_skip(step)
                continue
            progress.skipped_in_a_row, self._last_loss = 0, float(metrics["loss"])
            progress.unlogged_steps += 1
            for name, value in metrics.items():
                progress.unlogged_sums[name] = progress.unlogged_sums.get(name, 0) + float(value)

    def _report_skip(self, step: int) -> None:
        name, plan = self.stage.name, self.stage.plan
        batch, dataset = plan.images(step - 1)[0], cast(Dataset, plan.dataset)
        is_fatal = self.progress.skipped_in_a_row >= MAX_SKIPS_IN_A_ROW
        # One damaged image spoils the features' statistics, and so every batch.
        _check_inputs(dataset, dataset.indices("train") if is_fatal else batch)
        images = some_of([dataset.ids[index] for index in batch], 10)
        problem = f"{name} step {step:,}: the loss or gradient is not finite (images {images})"
        if is_fatal:
            raise UserError(
                f"{problem}, for the {MAX_SKIPS_IN_A_ROW}th time in a row. The run has diverged. "
                f"Lower {name}.learning_rate or set {name}.clip_norm, and resume: the checkpoints "
                "are from before this."
            )
        log.warning(f"{problem}; the update was skipped")

    def _log_training(self) -> dict[str, float]:
        """Write the means since the last line; returns those worth showing on the bar."""
        self._read_metrics()
        progress, watch = self.progress, self._stopwatch
        if not progress.unlogged_steps:
            return {}
        record = {k: v / progress.unlogged_steps for k, v in sorted(progress.unlogged_sums.items())}
        record["learning_rate"] = float(self.stage.schedule(progress.step - progress.skipped - 1))
        record["skipped"] = progress.skipped
        if watch.images:
            record["images_per_second"] = watch.images / watch.seconds
            record["data_wait_share"] = watch.waiting_for_data / watch.seconds
        progress.unlogged_sums, progress.unlogged_steps, self._stopwatch = {}, 0, _Stopwatch()
        self._write(record)
        return {
            key: record[key] for key in ("loss", "reward", "images_per_second") if key in record
        }

    def _write(self, record: dict[str, Any]) -> None:
        if self.metrics_log is not None:
            self.metrics_log.write({"stage": self.stage.name, "step": self.progress.step, **record})
            self.progress.log_lines = self.metrics_log.lines

    def _validate(self) -> None:
        self._read_metrics()
        name, progress = self.stage.name, self.progress
        weights = weights_to_validate(self.state)
        cider, loss, captions, self._collapsed = self.validator(self.state.frozen | weights)
        self._check_loss(loss)
        improved = cider > progress.best_score or not self.validator.can_choose
        if improved:
            self.checkpoints.save_best(
                Best(self._fetch_finite(weights), name, progress.step, cider)
            )
            progress.best_score, progress.best_steps[name] = cider, progress.step
        progress.stale_validations = 0 if improved else progress.stale_validations + 1
        progress.validated_step = progress.step
        self._write({"CIDEr": cider, "validation_loss": loss, "captions": captions})
        mark = " (best)" if improved and self.validator.can_choose else ""
        log.info(
            f"{name} step {progress.step:,}: validation loss {loss:.3f}, "
            f"greedy validation CIDEr {100 * cider:.1f}{mark}"
        )

    def _check_loss(self, validation_loss: float) -> None:
        """Overfitting and RL raise the validation loss alone. A blow-up raises training's too."""
        name, guessing = self.stage.name, math.log(self.stage.plan.dataset.schema.vocabulary.size)
        if name == "xe" and min(validation_loss, self._last_loss) > 2 * guessing:
            raise UserError(
                f"xe step {self.progress.step:,}: the run has diverged. Its validation loss is "
                f"{validation_loss:.3g}, where guessing would give {guessing:.3g}. Lower "
                "xe.learning_rate or set xe.clip_norm, and start a new --workdir."
            )

    def _save_if_healthy(self) -> None:
        """While updates are being skipped, the weights may be to blame."""
        self._read_metrics()
        if not self.progress.skipped_in_a_row:
            self._save()

    def _save(self) -> None:
        self._read_metrics()
        weights = self._fetch_finite(self.state.weights)
        if self.metrics_log is not None:
            self.metrics_log.flush()
        self.checkpoints.save(
            weights, self.devices.fetch(self.state.optimizer_state), self.progress
        )
        self._saved_step = self.progress.step

    def _fetch_finite(self, weights: Any) -> Any:
        arrays = self.devices.fetch(weights)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise UserError(
                f"{self.stage.name} step {self.progress.step:,}: the weights are not finite, and "
                f"were not saved. The run has diverged: lower {self.stage.name}.learning_rate, and "
                "resume."
            )
        return arrays


def _check_inputs(dataset: Dataset, images: np.ndarray) -> None:
    """`prepare` stores only finite numbers, so any other is damage."""
    damaged = [
        dataset.file_names[index]
        for index, example in zip(images, dataset.read(images), strict=True)
        for array in (example.features, example.boxes, example.scenes, example.concept_scores)
        if array is not None and not np.isfinite(array).all()
    ]
    if damaged:
        raise UserError(
            f"{dataset.path} is damaged: it holds numbers that are not finite for "
            f"{some_of(damaged)}. Restore it from a copy, or prepare it again."
        )
