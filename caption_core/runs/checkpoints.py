"""Orbax checkpoints: the latest two, and the best weights of each stage.

    checkpoints/<stage>-<step>/{weights,optimizer,notes}
    best/<stage>-<step>/{weights,notes}
    choice.json, which names the stage to use

Arrays are saved from the host, by name, so a checkpoint opens on any number of devices.
"""

import dataclasses
import re
from typing import Any, NamedTuple

import jax

from caption_core.runs import orbax_files
from caption_core.runs.folder import RunFolder, entries_of
from caption_core.runs.orbax_files import Arrays, Damaged
from caption_core.runs.progress import Progress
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
                return Checkpoint(items["weights"], items["optimizer"], Progress(**notes))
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
        entries = self._entries("best")
        found: dict[str, Best] = {}
        for entry in reversed(entries):
            wanted = stage in (None, entry.stage) and entry.stage not in found
            if wanted and (stored := _read(entry, ["weights"], "Passing over it.")):
                items, notes = stored
                step = entry.order[1]
                found[entry.stage] = Best(items["weights"], entry.stage, step, notes["score"])
        if not found:
            raise UserError(
                f"{self._run} has no whole, validated weights from {stage or 'either'} stage. "
                "Train it further, choose another --stage, or restore best/ from a copy."
            )
        if len(found) > 1 and (choice := self.choice()):
            return found[choice["stage"]]
        return max(reversed(found.values()), key=lambda best: best.score)

    def best_steps(self) -> dict[str, int]:
        """By stage, for the stages that have validated."""
        return {entry.stage: entry.order[1] for entry in self._entries("best")}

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
        bests = [e for e in self._entries("best") if e.order[1] > best_steps.get(e.stage, -1)]
        for entry in bests + later:
            if keep and entry.is_finished:
                orbax_files.set_aside(entry.path)
            else:
                self._remove(entry.path)
        for kind in ("checkpoints", "best"):
            (self._run.path / kind).mkdir(exist_ok=True)
            for path in entries_of(self._run.path / kind):
                if ".orbax-checkpoint-tmp" in path.name:  # an older release's unfinished save
                    self._remove(path)

    def _remove(self, path: Location) -> None:
        orbax_files.remove(path, empty_first=not self._run.is_plain_disk)

    def _prune(self) -> None:
        checkpoints = self._entries("checkpoints")
        for entry in checkpoints[:-_KEPT]:
            self._remove(entry.path)
        # The older checkpoint may yet be resumed, and needs the best weights of its own time.
        oldest = checkpoints[-_KEPT:][0].order
        for stage in STAGES:
            earlier = [e for e in self._entries("best") if e.stage == stage and e.order <= oldest]
            for entry in earlier[:-1]:
                self._remove(entry.path)

    def _path(self, kind: str, stage: str, step: int) -> Location:
        return self._run.path / kind / f"{stage}-{step:07}"

    def _entries(self, kind: str) -> list[_Entry]:
        return sorted(
            _Entry((STAGES.index(match[1]), int(match[2])), path, orbax_files.is_finished(path))
            for path in entries_of(self._run.path / kind)
            if (match := re.fullmatch(rf"({'|'.join(STAGES)})-(\d+)", path.name))
        )


def _read(
    entry: _Entry, names: list[str], otherwise: str
) -> tuple[dict[str, Arrays], dict[str, Any]] | None:
    """One without its marker is tried too, as a copy may have dropped that: the checksum tells."""
    try:
        return orbax_files.read(entry.path, names)
    except Damaged as error:
        if entry.is_finished:
            log.warning(f"{error} {otherwise}")
        return None


def _optimizer_name(path: jax.tree_util.KeyPath) -> str:
    """Such as "mu.output.bias": places in Optax's chain are left out, and all counts are one."""
    named = [key for key in path if not isinstance(key, jax.tree_util.SequenceKey)]
    return jax.tree_util.keystr(tuple(named), simple=True, separator=".")


def name_optimizer_arrays(state: Any) -> Arrays:
    return {_optimizer_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def fill_optimizer_state(outline: Any, arrays: Arrays) -> Any:
    return jax.tree.map_with_path(lambda path, _: arrays[_optimizer_name(path)], outline)
