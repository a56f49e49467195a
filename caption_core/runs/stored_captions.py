"""The captions that `evaluate` keeps in a run's eval/: their files, and how they were decoded."""

import contextlib
import hashlib
import json
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.decoding.constraints import Constraints
from caption_core.runs.folder import RunFolder
from input_pipeline import UserError
from input_pipeline.json_files import Location, read_json, write_json

# In a file of scores, these do not depend on --official, or only on the latest flags.
_NEWEST = {"settings", "style", "diversity", "baseline", "held_out"}


class Decoding(NamedTuple):
    """The settings that decide which captions a set of weights writes."""

    beam_size: int
    length_penalty: float
    consensus: int = 0
    consensus_temperature: float = 1.0
    constraints: str = ""  # their name

    @classmethod
    def of_run(cls, config: ConfigDict, stage: str, **given: Any) -> "Decoding":
        """The `given` settings, checked, and for None the run's own for a stage's weights."""
        values = config.decode.to_dict()
        values["constraints"] = constraints_of_run(config).name
        if stage == "rl" and config.decode.rl_length_penalty is not None:
            values["length_penalty"] = config.decode.rl_length_penalty
        values |= {key: value for key, value in given.items() if value is not None}
        settings.check_value("The beam size", values["beam_size"], settings.BEAM_SIZE)
        settings.check_value("The length penalty", values["length_penalty"], settings.NOT_NEGATIVE)
        found, words = cls.of(values), config.data.max_words
        settings.check_length_penalty("The length penalty", found.length_penalty, words)
        return found

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Decoding":
        """Settings that have no effect take their defaults, so that equal searches are equal."""
        found = cls(**{key: values[key] for key in cls._fields if key in values})
        if found.beam_size == 1:
            found = found._replace(length_penalty=0.0, consensus=0)
        return found if found.consensus else found._replace(consensus_temperature=1.0)

    def name(self, max_words: int, runs: int = 1) -> str:
        """For the signature."""
        parts = [
            self._search(","),
            f"consensus{self.consensus}@{self.consensus_temperature:g}" * bool(self.consensus),
            self.constraints,
            f"words{max_words}",
            f"ensemble{runs}" * (runs > 1),
        ]
        return ",".join(filter(None, parts))

    def differences(self, own: "Decoding") -> list[str]:
        """For a file's name: where this differs from a run's `own` settings."""
        parts = []
        if (self.beam_size, self.length_penalty) != (own.beam_size, own.length_penalty):
            parts.append(self._search("_"))
        if self.beam_size > 1 and self.consensus != own.consensus:
            parts.append(f"consensus{self.consensus}")
        if self.constraints != own.constraints:
            parts.append(self.constraints.replace(",", "_") or "unconstrained")
        return parts

    def _search(self, separator: str) -> str:
        beam = f"beam{self.beam_size}{separator}penalty{self.length_penalty:g}"
        return beam if self.beam_size > 1 else "greedy"


def constraints_of_run(config: ConfigDict, **given: Any) -> Constraints:
    """The `given` ones, and for None the run's own."""
    own = {key: config.decode[key] for key in ("no_repeat_ngram_size", "min_words", "banned_words")}
    return Constraints(**own | {key: value for key, value in given.items() if value is not None})


class EvaluationFiles(NamedTuple):
    """The files of one evaluation, which never describe other captions than those beside them."""

    results: Location
    scores: Location
    n_best: Location

    @classmethod
    def beside(cls, results: Location) -> "EvaluationFiles":
        stem = results.stem.removesuffix("_results")
        return cls(results, *(results.parent / f"{stem}_{k}.json" for k in ("scores", "nbest")))

    def save_captions(self, results: list[Any], n_best: list[Any] | None) -> None:
        if _read_if_whole(self.results) != results:
            self.scores.unlink(missing_ok=True)
            self.n_best.unlink(missing_ok=True)
            write_json(self.results, results)
        if n_best:
            write_json(self.n_best, n_best)

    def save_scores(self, scores: dict[str, Any]) -> None:
        """What was measured before of the same captions stays: official scores and yardsticks."""
        earlier = _read_if_whole(self.scores)
        with contextlib.suppress(LookupError, TypeError, AttributeError):  # none, or damaged
            signed = (re.findall(r"references:\w+", s["signature"]) for s in (earlier, scores))
            if operator.eq(*signed) and earlier["settings"].items() <= scores["settings"].items():
                earlier.pop("held_out", None)
                was_official = "METEOR" in earlier and "METEOR" not in scores
                kept = {key: earlier[key] for key in earlier.keys() - _NEWEST if was_official}
                scores = earlier | scores | kept
        write_json(self.scores, scores, indent=1)


def _read_if_whole(path: Location) -> Any:
    with contextlib.suppress(UserError):
        return read_json(path) if path.exists() else None


def results_file(
    runs: Sequence[RunFolder],
    split: str,
    other_data: str | None,
    stage: str | None,
    other_decoding: Sequence[str] = (),
) -> Location:
    """Named by the split, and by whatever is not the run's own.

    Args:
      runs: One run, or an ensemble, whose first run keeps the file.
      split: The images that are captioned.
      other_data: The dataset's fingerprint, unless the run was trained on it.
      stage: The stage, if one was asked for.
      other_decoding: From `Decoding.differences`.
    """
    parts = [split]
    if other_data:
        parts.append(f"data-{other_data[:8]}")
    if len(runs) > 1:
        members = hashlib.sha256("\n".join(map(str, runs)).encode()).hexdigest()
        parts.append(f"ensemble-{members[:8]}")
    if stage:
        parts.append(stage)
    return runs[0].path / "eval" / f"{'_'.join([*parts, *other_decoding])}_results.json"


def digest(captions: Sequence[str]) -> str:
    """Stored with the scores, to tell whether the captions beside them are still theirs."""
    return hashlib.sha256(json.dumps(list(captions)).encode()).hexdigest()[:8]
