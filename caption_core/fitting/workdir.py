"""`fit`'s folder. It is a run, and holds beside the run's own files:

fit.json   the photos and captions that the run's dataset was made of
data/      that dataset
encoded/   the encoder's output, which all the runs here share
next/      a run on a changed collection, until it takes the first one's place
earlier/   the runs that have made way, numbered from 1
drafts.txt digests of the captions that these runs have written; other hosts add drafts1.txt, ...
"""

import contextlib
import dataclasses
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from caption_core.runs.fit_folder import NEXT, RECORD
from input_pipeline import UserError
from input_pipeline.errors import some_of
from input_pipeline.json_files import check_writable, read_json, write_json, writing
from input_pipeline.outputs import locked
from input_pipeline.readers.photo_files import FIT_MARK

ENCODED = "encoded"
DATA, _CONFIG = "data", "config.json"
# Of a run's files, those that the run which takes its place need not have.
_OPTIONAL = (
    *(_CONFIG, "assets", "best", "checkpoints", "choice.json", "eval", "recipe.json"),
    *("metrics.jsonl", "tensorboard", "trained_on.npz"),
)


@dataclasses.dataclass
class Attempt:
    """One run of `fit`, on one state of the collection.

    Attributes:
      inputs: A digest of that state.
      photos: Each photo's digest, by its name.
      choices: What the user has asked for, which holds for the next attempt too.
      drafts: The keys of those of its captions that a model had written.
    """

    folder: Path
    inputs: str
    photos: dict[str, str]
    choices: dict[str, Any] = dataclasses.field(default_factory=dict)
    is_finished: bool = False
    drafts: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def at(cls, folder: Path) -> "Attempt | None":
        if not (folder / RECORD).exists():
            return None
        try:
            return cls(folder, **read_json(folder / RECORD))
        except TypeError:
            raise UserError(f"{folder / RECORD} is damaged. Restore it from a copy.") from None

    @property
    def data(self) -> Path:
        return self.folder / DATA

    @property
    def has_model(self) -> bool:
        return any((self.folder / "best").glob("*"))

    def save(self) -> None:
        self.folder.mkdir(exist_ok=True)
        write_json(self.folder / RECORD, {k: v for k, v in vars(self).items() if k != "folder"})


class Workdir:
    def __init__(self, path: Path) -> None:
        self.path, self.encoded = path, path / ENCODED
        self._next, self._earlier = path / NEXT, path / "earlier"
        self._incoming, self._outgoing = path / ".incoming", path / ".outgoing"
        self._discarded = path / ".discarded"
        if path.exists() and not any((path / name).exists() for name in (FIT_MARK, RECORD)):
            if not path.is_dir():
                raise UserError(f"{path} is a file. Give --workdir a new folder.")
            if others := sorted(p.name for p in path.iterdir() if not p.name.startswith(".")):
                raise UserError(
                    f"{path} holds files that fit did not make ({some_of(others)}), and nothing is "
                    "overwritten. Choose a new or empty --workdir."
                )

    def mend(self) -> None:
        """Before anything is read from a folder that a kill may have left half changed."""
        if self._incoming.exists():
            with self.opened():
                pass

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Keep other fits out, and finish a change of runs that a kill has cut short."""
        check_writable(self.path, "Free some space, or choose another --workdir.")
        with writing(self.path):
            (self.path / FIT_MARK).touch()
            self.encoded.mkdir(exist_ok=True)
        with locked(self.encoded, f"Another fit is at work in {self.path}. Wait for it."):
            shutil.rmtree(self._discarded, ignore_errors=True)
            self._finish_replacing()
            yield

    @property
    def current(self) -> Attempt | None:
        return Attempt.at(self.path)

    @property
    def candidate(self) -> Attempt | None:
        return Attempt.at(self._next)

    def new_candidate(self, inputs: str, photos: dict[str, str], **facts: Any) -> Attempt:
        self.drop_candidate()
        with writing(self._next):
            attempt = Attempt(self._next, inputs, photos, **facts)
            attempt.save()
        return attempt

    def drop_candidate(self) -> Path | None:
        with writing(self._next):
            return self._set_aside(self._next)

    def replace(self) -> Path | None:
        """Make the candidate the folder's own run. Returns where the one before it now is."""
        with (
            locked(self.path, f"A trainer is at work in {self.path}. Stop it first."),
            writing(self.path),
        ):
            self._next.rename(self._incoming)
            return self._finish_replacing()

    def _finish_replacing(self) -> Path | None:
        """Each step can be repeated. Without its config, the folder is no run until the last."""
        if self._incoming.exists():
            self._outgoing.mkdir(exist_ok=True)
            new = [p.name for p in self._incoming.iterdir() if not p.name.startswith(".")]
            if new and not (self._incoming / ".cleared").exists():
                for name in dict.fromkeys([*_OPTIONAL, *new]):
                    if (self.path / name).exists():
                        (self.path / name).rename(self._outgoing / name)
                (self._incoming / ".cleared").touch()
            for name in sorted(new, key=lambda name: name == _CONFIG):
                (self._incoming / name).rename(self.path / name)
            shutil.rmtree(self._incoming)
        return self._set_aside(self._outgoing)

    def _set_aside(self, folder: Path) -> Path | None:
        """Among the earlier runs. Only an attempt that has no model is deleted."""
        if not folder.exists():
            return None
        attempt = Attempt.at(folder)
        if attempt.has_model if attempt else any(folder.glob("[!.]*")):
            self._earlier.mkdir(exist_ok=True)
            names = (self._earlier / str(number) for number in itertools.count(1))
            return folder.rename(next(name for name in names if not name.exists()))
        shutil.rmtree(folder.rename(self._discarded))  # so that a kill leaves no half of it
        return None
