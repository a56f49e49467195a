"""Orbax checkpoints: the latest two, and the best weights of each stage.

    checkpoints/<stage>-<step>/{weights,optimizer,notes}
    best/<stage>-<step>/{weights,notes}
    choice.json, which names the stage to use

Arrays are saved from the host, by name, so a checkpoint opens on any number of devices.

Orbax's `CheckpointManager` would only prune, and not as this must: it does not check what it reads
or fall back to the checkpoint before, and it deletes the best weights that such a one needs.
"""

import dataclasses
import re
from typing import Any, NamedTuple

import jax

from caption_core.runs import orbax_files
from caption_core.runs.folder import RunFolder, entries_of
from caption_core.runs.orbax_files import Arrays, Damaged
from caption_core.runs.progress import Progress
from caption_core.runs.upgrade import upgrade_optimizer
from caption_core.runtime.devices import is_lead_host, wait_for_all_hosts
from input_pipeline import UserError
from input_pipeline.data.order import STAGES
from input_pipeline.errors import log
from input_pipeline.json_files import Location, read_json, write_json

_KEPT = 2
_CHOICE = "choice.json"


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
    is_finished: bool  # if not, it is being written or removed, or a kill left it so

    @property
    def stage(self) -> str:
        return STAGES[self.order[0]]

    @property
    def step(self) -> int:
        return self.order[1]


class Checkpoints:
    """With several hosts, all of them call each method together."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def save(self, weights: Arrays, optimizer_state: Any, progress: Progress) -> None:
        items = {"weights": weights, "optimizer": name_optimizer_arrays(optimizer_state)}
        path = self._path("checkpoints", progress.stage, progress.step)
        orbax_files.write(path, items, dataclasses.asdict(progress))
        if is_lead_host():
            self._prune()

    def save_best(self, best: Best) -> None:
        path = self._path("best", best.stage, best.step)
        orbax_files.write(path, {"weights": best.weights}, {"score": best.score})

    def latest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole; None if training has not begun."""
        entries = self._entries("checkpoints")
        for entry in reversed(entries):
            if stored := _read(entry, ["weights", "optimizer"], "Trying the checkpoint before it."):
                items, notes = stored
                return Checkpoint(
                    items["weights"], upgrade_optimizer(items["optimizer"]), Progress(**notes)
                )
        if any(entry.is_finished for entry in entries):
            raise UserError(
                f"Every checkpoint in {self._run} is damaged. Restore them from a copy, or start "
                f"a new --workdir with {self._run.as_init_from}."
            )
        # A first validation saves its weights just before the first checkpoint.
        if len(self._entries("best")) > int((self._run.path / "checkpoints").exists()):
            raise UserError(
                f"{self._run} has trained weights but no checkpoint to resume from, and nothing "
                f"is overwritten. Start a new --workdir with {self._run.as_init_from}."
            )
        return None

    def best(self, stage: str | None = None) -> Best:
        """The weights that validated best in one stage, or else in the run's chosen stage.

        Until a run has chosen, the higher greedy CIDEr decides.
        """
        if export := self._run.export:
            found = [Best(export.weights, **self._run.document()["weights"])]
        else:
            stages = [name for name in self.best_steps() if stage in (None, name)]
            found = list(filter(None, map(self._best_of, stages)))
        if not (found := [best for best in found if stage in (None, best.stage)]):
            raise UserError(
                f"{self._run} has no whole, validated weights from {stage or 'either'} stage. "
                "Train it further, choose another --stage, or restore best/ from a copy."
            )
        choice = self.choice() if len(found) > 1 else None
        if choice and choice["steps"] == {best.stage: best.step for best in found}:
            return next(best for best in found if best.stage == choice["stage"])
        return max(found, key=lambda best: best.score)

    def _best_of(self, stage: str) -> Best | None:
        """The latest of its best weights that are whole, or else its last checkpoint that is."""
        bests = self._entries("best", stage)
        checkpoints = {entry.step: entry for entry in self._entries("checkpoints", stage)}
        for entry in reversed(bests):
            if stored := _read(entry, ["weights"], "Training mends it."):
                return Best(stored[0]["weights"], stage, entry.step, stored[1]["score"])
            if entry.step in checkpoints and (best := _as_best(checkpoints[entry.step])):
                return best
        if not any(entry.is_finished for entry in bests):
            return None
        return next(filter(None, map(_as_best, reversed(checkpoints.values()))), None)

    def mend_best(self, progress: Progress) -> None:
        """After `rewind`, put what is left in the place of damaged best weights.

        If nothing is left of the current stage's, `progress` forgets them and validates anew.
        """
        wait_for_all_hosts("rewound")
        for stage, step in list(progress.best_steps.items()):
            entries = self._entries("best", stage)
            damaged = [entry for entry in entries if not _read(entry, ["weights"], "")]
            if not damaged and entries and entries[-1].step == step:
                continue
            best = self._best_of(stage)
            wait_for_all_hosts("read")
            for entry in damaged if is_lead_host() else ():
                orbax_files.set_aside(entry.path)
            del progress.best_steps[stage]
            if best:
                progress.best_steps[stage] = best.step
                if any(entry.step == best.step for entry in damaged):
                    self.save_best(best)
            if stage == progress.stage and not (best and best.step == step):
                progress.best_score, progress.validated_step = best.score if best else -1.0, 0
        wait_for_all_hosts("mended")

    def best_steps(self) -> dict[str, int]:
        """By stage, for the stages that have validated."""
        return {entry.stage: entry.step for entry in self._entries("best")}

    def choice(self) -> dict[str, Any] | None:
        """What `save_choice` stored, unless a stage has other best weights since."""
        path = self._run.path / _CHOICE
        if not path.exists():
            return None
        try:
            choice = read_json(path)
            STAGES.index(choice["stage"])
            return choice if choice["steps"] == self.best_steps() else None
        except (UserError, LookupError, TypeError, ValueError):
            log.warning(
                f"{path} is damaged, so greedy CIDEr chooses between the stages. Repeat the "
                "training command to write it again."
            )
            return None

    def save_choice(self, choice: dict[str, Any]) -> None:
        """`choice["stage"]` is what `best()` gives from now on."""
        wait_for_all_hosts("choosing")
        if is_lead_host():
            write_json(self._run.path / _CHOICE, choice | {"steps": self.best_steps()}, indent=1)
        wait_for_all_hosts("chosen")

    def rewind(self, progress: Progress) -> None:
        """Clear what was written after `progress`, which training is about to write again.

        A finished checkpoint among it could not be read. That need not be for good, so it is
        kept under another name, and so are the best weights that go with it.
        """
        here = (STAGES.index(progress.stage), progress.step)
        later = [entry for entry in self._entries("checkpoints") if entry.order > here]
        keep = any(entry.is_finished for entry in later)
        best_steps = progress.best_steps
        bests = [e for e in self._entries("best") if e.step > best_steps.get(e.stage, -1)]
        for entry in bests + later:
            if keep and entry.is_finished:
                orbax_files.set_aside(entry.path)
            else:
                self._remove(entry.path)
        (self._run.path / "checkpoints").mkdir(exist_ok=True)

    def _remove(self, path: Location) -> None:
        orbax_files.remove(path, empty_first=not self._run.is_plain_disk)

    def _prune(self) -> None:
        checkpoints = self._entries("checkpoints")
        for entry in checkpoints[:-_KEPT]:
            self._remove(entry.path)
        # The older checkpoint may yet be resumed, and needs the best weights of its own time.
        oldest = checkpoints[-_KEPT:][0].order
        for stage in STAGES:
            earlier = [entry for entry in self._entries("best", stage) if entry.order <= oldest]
            for entry in earlier[:-1]:
                self._remove(entry.path)

    def _path(self, kind: str, stage: str, step: int) -> Location:
        return self._run.path / kind / f"{stage}-{step:07}"

    def _entries(self, kind: str, stage: str = "|".join(STAGES)) -> list[_Entry]:
        return sorted(
            _Entry((STAGES.index(match[1]), int(match[2])), path, orbax_files.is_finished(path))
            for path in entries_of(self._run.path / kind)
            if (match := re.fullmatch(rf"({stage})-(\d+)", path.name))
        )


def _read(
    entry: _Entry, names: list[str], otherwise: str
) -> tuple[dict[str, Arrays], dict[str, Any]] | None:
    """One without its marker is tried too, as a copy may have dropped that: the checksum tells."""
    try:
        return orbax_files.read(entry.path, names)
    except Damaged as error:
        if entry.is_finished and otherwise:
            log.warning(f"{error} {otherwise}")
        return None


def _as_best(checkpoint: _Entry) -> Best | None:
    """The weights that a validation at its step sees. If none found them best, they score -1."""
    if not (stored := _read(checkpoint, ["weights", "optimizer"], "Passing over it.")):
        return None
    (items, notes), stage, step = stored, checkpoint.stage, checkpoint.step
    log.warning(f"Using the weights of {checkpoint.path}.")
    weights = {k: items["optimizer"].get(f"average.{k}", v) for k, v in items["weights"].items()}
    is_best = notes["best_steps"].get(stage) == step
    return Best(weights, stage, step, notes["best_score"] if is_best else -1.0)


def _optimizer_name(path: jax.tree_util.KeyPath) -> str:
    """Such as "mu.output.bias": places in Optax's chain are left out, and all counts are one."""
    named = [key for key in path if not isinstance(key, jax.tree_util.SequenceKey)]
    return jax.tree_util.keystr(tuple(named), simple=True, separator=".")


def name_optimizer_arrays(state: Any) -> Arrays:
    return {_optimizer_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def fill_optimizer_state(outline: Any, arrays: Arrays) -> Any:
    return jax.tree.map_with_path(lambda path, _: arrays[_optimizer_name(path)], outline)
