"""Orbax checkpoints: the latest two, and the best weights of each stage.

    checkpoints/<stage>-<step>/{weights,optimizer,notes}
    best/<stage>-<step>/{weights,notes}

Arrays are saved from the host, by name, so a checkpoint opens on any number of devices.
"""

import contextlib
import dataclasses
import json
import logging
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from caption_core.runs.folder import RunFolder
from caption_core.runs.progress import Progress
from caption_core.runtime.devices import is_lead_host, wait_for_all_hosts
from input_pipeline import UserError
from input_pipeline.data.order import STAGES
from input_pipeline.errors import log
from input_pipeline.json_files import Location

Arrays = dict[str, np.ndarray]
_KEPT = 2


class Checkpoint(NamedTuple):
    weights: Arrays
    optimizer: Arrays
    progress: Progress


class Best(NamedTuple):
    weights: Arrays
    stage: str
    step: int
    score: float


class _Entry(NamedTuple):
    order: tuple[int, int]  # stage and step
    path: Location

    @property
    def stage(self) -> str:
        return STAGES[self.order[0]]


class Checkpoints:
    """With several hosts, all of them call each method together."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def save(self, weights: Arrays, optimizer_state: Any, progress: Progress) -> None:
        items = {"weights": weights, "optimizer": name_optimizer_arrays(optimizer_state)}
        path = self._path("checkpoints", progress.stage, progress.step)
        _write(path, items, dataclasses.asdict(progress))
        if is_lead_host():
            self._prune()

    def save_best(self, best: Best) -> None:
        path = self._path("best", best.stage, best.step)
        _write(path, {"weights": best.weights}, {"score": best.score})

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole; None if training has not begun."""
        entries = self._entries("checkpoints")
        for entry in reversed(entries):
            try:
                items, notes = _read(entry.path, ["weights", "optimizer"])
            except UserError as error:
                log.warning(f"{error} Trying the checkpoint before it.")
            else:
                return Checkpoint(items["weights"], items["optimizer"], Progress(**notes))
        if entries:
            raise UserError(
                f"Every checkpoint in {self._run} is damaged. Restore them from a copy, or start "
                "a new --workdir with init_from set to this one."
            )
        # A first validation saves its weights just before the first checkpoint.
        if len(self._entries("best")) > int((self._run.path / "checkpoints").exists()):
            raise UserError(
                f"{self._run} has trained weights but no checkpoint to resume from, and nothing "
                f"is overwritten. Start a new --workdir with --config.init_from={self._run}."
            )
        return None

    def best(self, stage: str | None = None) -> Best:
        """The weights that validated best, in one stage or in either."""
        entries = self._entries("best")
        found: dict[str, Best] = {}
        for entry in reversed(entries):
            if stage in (None, entry.stage) and entry.stage not in found:
                try:
                    items, notes = _read(entry.path, ["weights"])
                except UserError as error:
                    log.warning(f"{error} Passing over it.")
                else:
                    step = entry.order[1]
                    found[entry.stage] = Best(items["weights"], entry.stage, step, notes["score"])
        if not found:
            raise UserError(
                f"{self._run} has no whole, validated weights from {stage or 'either'} stage. "
                "Train it further, choose another --stage, or restore best/ from a copy."
            )
        return max(reversed(found.values()), key=lambda best: best.score)

    def rewind(self, progress: Progress) -> None:
        """Drop what was written after `progress`, which training is about to write again."""
        here = (STAGES.index(progress.stage), progress.step)
        for entry in self._entries("checkpoints"):
            if entry.order > here:  # it could not be read, which need not be for good
                aside = entry.path.with_suffix(".damaged")
                aside.rmtree(missing_ok=True)
                if self._run.in_bucket:  # which cannot rename a folder
                    entry.path.rmtree()
                else:
                    entry.path.rename(aside)
        for entry in self._entries("best"):
            if entry.order[1] > progress.best_steps.get(entry.stage, -1):
                entry.path.rmtree()
        for kind in ("checkpoints", "best"):
            (self._run.path / kind).mkdir(exist_ok=True)
            for unfinished in (self._run.path / kind).glob("*.orbax-checkpoint-tmp*"):
                unfinished.rmtree()

    def _prune(self) -> None:
        checkpoints = self._entries("checkpoints")
        for entry in checkpoints[:-_KEPT]:
            entry.path.rmtree()
        # The older checkpoint may yet be resumed, and needs the best weights of its own time.
        oldest = checkpoints[-_KEPT:][0].order
        for stage in STAGES:
            earlier = [e for e in self._entries("best") if e.stage == stage and e.order <= oldest]
            for entry in earlier[:-1]:
                entry.path.rmtree()

    def _path(self, kind: str, stage: str, step: int) -> Location:
        return self._run.path / kind / f"{stage}-{step:07}"

    def _entries(self, kind: str) -> list[_Entry]:
        return sorted(
            _Entry((STAGES.index(match[1]), int(match[2])), path)
            for path in (self._run.path / kind).glob("*")
            if (match := re.fullmatch(rf"({'|'.join(STAGES)})-(\d+)", path.name))
            # In a bucket, Orbax writes under the final name and then marks the save as whole.
            and (not self._run.in_bucket or ocp.utils.is_checkpoint_finalized(path))
        )


def _optimizer_name(path: jax.tree_util.KeyPath) -> str:
    """Such as "mu.output.bias": places in Optax's chain are left out, and all counts are one."""
    named = [key for key in path if not isinstance(key, jax.tree_util.SequenceKey)]
    return jax.tree_util.keystr(tuple(named), simple=True, separator=".")


def name_optimizer_arrays(state: Any) -> Arrays:
    return {_optimizer_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def fill_optimizer_state(outline: Any, arrays: Arrays) -> Any:
    return jax.tree.map_with_path(lambda path, _: arrays[_optimizer_name(path)], outline)


def _checksum(items: Mapping[str, Arrays], notes: Mapping[str, Any]) -> int:
    total = zlib.crc32(json.dumps(notes, sort_keys=True).encode())
    for array in jax.tree.leaves(dict(items)):
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


def _write(path: Location, items: Mapping[str, Arrays], notes: Mapping[str, Any]) -> None:
    arguments = {name: ocp.args.PyTreeSave(arrays) for name, arrays in items.items()}
    sealed = ocp.args.JsonSave({**notes, "checksum": _checksum(items, notes)})
    wait_for_all_hosts("save")
    try:
        with _checkpointer() as checkpointer:
            checkpointer.save(path, ocp.args.Composite(**arguments, notes=sealed), force=True)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
        raise UserError(
            f"{path} could not be written: {_first_line(error)}\nIf the disk is full, free some "
            "space. Earlier checkpoints are intact, and the same command resumes."
        ) from error


def _read(path: Location, names: list[str]) -> tuple[dict[str, Arrays], dict[str, Any]]:
    arguments = {name: ocp.args.PyTreeRestore() for name in names}
    try:
        with _checkpointer() as checkpointer:
            stored = checkpointer.restore(
                path, ocp.args.Composite(**arguments, notes=ocp.args.JsonRestore())
            )
        items, notes = {name: stored[name] for name in names}, stored["notes"]
        if notes.pop("checksum") != _checksum(items, notes):
            raise ValueError("its checksum is wrong")
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # damage shows as many kinds of error, from several libraries
        raise UserError(f"{path} is damaged ({_first_line(error)}).") from error
    return items, notes


@contextlib.contextmanager
def _checkpointer() -> Iterator[ocp.Checkpointer]:
    """Without Orbax's own log, which repeats our errors as tracebacks."""
    orbax_log = logging.getLogger("absl")
    level = orbax_log.level
    orbax_log.setLevel(logging.CRITICAL)
    try:
        with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as checkpointer:
            yield checkpointer
    finally:
        orbax_log.setLevel(level)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(" [")[0][:300]
