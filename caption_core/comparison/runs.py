"""A run of any family, with its settings and its captions of a split."""

import contextlib
import functools
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from caption_core.captioner import RunPath, load
from caption_core.config import settings
from caption_core.config.installed import program_of
from caption_core.evaluation import evaluate
from caption_core.family import Family, installed_family
from caption_core.runs.checkpoints import Checkpoints
from caption_core.runs.folder import RunFolder
from caption_core.runs.stored_captions import Decoding, EvaluationFiles, digest, results_file
from caption_core.scoring.diversity import Diversity
from input_pipeline import Dataset, UserError
from input_pipeline.data.order import STAGES
from input_pipeline.errors import log
from input_pipeline.json_files import Location, read_json

# These change neither the weights nor the captions.
_ALWAYS_IDLE = ("log_every", "checkpoint_every", "data.loader", "decode.batch_size")


class ComparisonRequest(NamedTuple):
    """Which captions to compare. The fields are the flags of `compare`."""

    split: str = "val"
    data: str | None = None  # a dataset for all runs, in place of each one's own
    stage: str | None = None
    official: bool = False
    yardsticks: bool = False
    diversity: bool = False


class Outcome(NamedTuple):
    """What `evaluate` stored."""

    captions: dict[str, str]  # by the image's id
    weights: str  # their stage and step
    decoding: str  # for the signature
    diversity: Diversity | None
    is_whole: bool  # whether the captions are still those that were scored

    @classmethod
    def read(cls, results: Location, max_words: int) -> "Outcome":
        captions = {str(entry["image_id"]): entry["caption"] for entry in read_json(results)}
        scores = read_json(EvaluationFiles.beside(results).scores)
        facts, found = scores["settings"], digest(list(captions.values()))
        return cls(
            captions,
            _weights(facts["stage"], facts["step"]),
            Decoding.of(facts).name(max_words, facts["runs"]),
            Diversity(**scores["diversity"]) if "diversity" in scores else None,
            facts.get("captions_digest", found) == found,
        )


class Run:
    """
    Args:
      path: The run's folder.
      families: Those at hand, besides the installed ones. A run of any other family is read
        without its code, and so needs stored captions.

    Attributes:
      settings: By dotted key.
      idle_keys: Those that have no effect in this run, such as RL's where it has no RL.
      fingerprint: Of the dataset that it was trained on.
    """

    def __init__(self, path: RunPath, families: Sequence[Family]) -> None:
        self.folder, self._families = RunFolder(path), families
        document = self.folder.document()
        self.family: str = document["family"]
        self.fingerprint: str = document["dataset_fingerprint"]
        self._program = str(document.get("program", ""))
        self._code = next((f for f in families if f.name == self.family), None)
        self._code = self._code or installed_family(self.family)
        self._config = self.folder.config(self._code)
        self.settings = settings.flatten(document["config"]) | settings.flatten(self._config)
        if self._program:  # which tells a family with its own reward from the family it is made of
            self.settings["program"] = self._program
        self.idle_keys = _idle_keys(self._config)
        self.seed: int = self.settings["seed"]

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """The settings that its other seeds share, with what a path holds in place of the path."""
        identity = self._own_identity()
        if identity["init_from"]:
            with contextlib.suppress(UserError):  # once that run is gone, its path must do
                identity["init_from"] = Run(identity["init_from"], self._families)._own_identity()
        return identity

    def _own_identity(self) -> dict[str, Any]:
        kept = {k: v for k, v in self.settings.items() if k not in {"seed", *self.idle_keys}}
        return kept | {"data.path": self.fingerprint}

    def stored_outcome(self, dataset: Dataset, request: ComparisonRequest) -> Outcome | str:
        """The stored captions, if they are what the run would write now. If not, the reason."""
        best = Checkpoints(self.folder).best(request.stage)
        weights, max_words = _weights(best.stage, best.step), self._config.data.max_words
        other_data = dataset.fingerprint if dataset.fingerprint != self.fingerprint else None
        file = results_file([self.folder], request.split, other_data, request.stage)
        if not file.exists():
            return f"it has no stored {request.split} captions"
        try:
            stored = Outcome.read(file, max_words)
        except (UserError, LookupError, TypeError, ValueError):
            return f"its {file.name}, or the file of scores beside it, is damaged or missing"
        ids = {str(dataset.ids[index]) for index in dataset.indices(request.split)}
        if stored.weights != weights:
            return f"its captions are from {stored.weights}, and its weights from {weights}"
        if stored.decoding != Decoding.of_run(self._config, best.stage).name(max_words):
            return "its captions were decoded with other settings than it has now"
        if stored.captions.keys() != ids or not stored.is_whole:
            return f"its {file.name} has changed since evaluate wrote it"
        if request.diversity and not stored.diversity:
            return "it has no stored diversity figures"
        return stored

    def obstacle(self, reason: str, request: ComparisonRequest) -> str:
        """What the user must do about captions that cannot be used for this reason, if anything."""
        if self._code:
            return ""
        flags = ["--workdir", str(self.folder), "--split", request.split]
        flags += ["--data", request.data] if request.data else []
        flags += ["--stage", request.stage] if request.stage else []
        flags += ["--diversity"] * request.diversity
        return (
            f"{self.folder} cannot be compared: {reason}, and the code of {self.family} is not at "
            f"hand. First run {program_of(self.family, self._program)} evaluate {shlex.join(flags)}"
        )

    def new_outcome(self, reason: str, dataset: Dataset, request: ComparisonRequest) -> Outcome:
        """Caption the split, and store the captions as `evaluate` does."""
        assert self._code
        log.info(f"Captioning with {self.folder}, as {reason}.")
        captioner = load(self.folder.path, request.stage, family=self._code)
        made = evaluate(captioner, dataset, request.split, diversity=request.diversity)
        jax.clear_caches()  # or every run's programs would stay in memory
        return Outcome.read(made.results_file, self._config.data.max_words)


def outcomes_of(
    runs: Sequence[Run], datasets: Sequence[Dataset], request: ComparisonRequest
) -> list[Outcome]:
    """Each run's captions of its dataset. All that is in the way is named before any decoding."""
    stored = [run.stored_outcome(d, request) for run, d in zip(runs, datasets, strict=True)]
    lacking = [(run, why) for run, why in zip(runs, stored, strict=True) if isinstance(why, str)]
    if obstacles := "\n".join(filter(None, (run.obstacle(why, request) for run, why in lacking))):
        raise UserError(obstacles)
    return [
        run.new_outcome(found, dataset, request) if isinstance(found, str) else found
        for run, dataset, found in zip(runs, datasets, stored, strict=True)
    ]


def _idle_keys(config: ConfigDict) -> set[str]:
    shared = settings.flatten(settings.base_config(config.family, {}, {}))
    idle = {key for key in shared if key in _ALWAYS_IDLE or settings.why_idle(key, config)}
    for stage in STAGES:
        if config[stage].steps == 0:
            idle |= {key for key in shared if key.startswith(f"{stage}.")} - {f"{stage}.steps"}
    return idle


def _weights(stage: str, step: int) -> str:
    return f"{stage} step {step:,}"
