"""From the command's arguments to runs, and from the runs to each study's files."""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.ablations.plots import plot
from benchmarks.ablations.runs import FAMILIES, Runs
from benchmarks.ablations.studies import FAMILY_OF_STUDY, Row, Settings, Study, make_study
from caption_core.comparison.comparison import Comparison
from caption_core.comparison.datasets import scorable_references
from caption_core.comparison.runs import ComparisonRequest, Run
from caption_core.config import settings
from caption_core.family import get_config
from caption_core.scoring.estimates import CONFIDENCE
from caption_core.scoring.java import java_version
from caption_core.scoring.tables import ScoreTable
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log
from input_pipeline.json_files import write_json, write_whole


class Experiment:
    """Making one checks all that can be checked, so that no mistake waits behind hours of work."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._dataset = args, Dataset(args.data)
        self._seeds = list(dict.fromkeys(args.seeds))
        self._end_seeds = [s for s in dict.fromkeys(args.end_seeds) if s not in self._seeds]
        scorable_references(self._dataset, args.split)
        if args.official:
            java_version()
        for seed in self._seeds + self._end_seeds:
            settings.check_value("A seed", seed, settings.between(0, 2**31 - 1))
        names = list(dict.fromkeys(args.studies))
        self._recipes = {FAMILY_OF_STUDY[n]: _recipe(FAMILY_OF_STUDY[n], args) for n in names}
        self._studies = [
            make_study(name, self._recipes[FAMILY_OF_STUDY[name]], args.themes, args.gammas)
            for name in names
        ]
        self._runs = Runs(args.out, self._dataset, self._recipes)
        self._obstacles = {study.name: self._find_obstacles(study) for study in self._studies}
        self._runs.claim_folder()

    def _find_obstacles(self, study: Study) -> dict[str, str]:
        causes = {row.label: self._runs.obstacle(study.family, row) for row in study.rows}
        if all(causes.values()):
            raise UserError(
                f"No row of the {study.name} study can run: {causes[study.rows[0].label]}. Leave "
                f"it out of --studies, or turn that input off with --{study.family}.model.KEY."
            )
        for label, cause in causes.items():
            if cause:
                log.warning(f"warning: the {study.name} study's row {label!r} cannot run: {cause}.")
        return {label: cause for label, cause in causes.items() if cause}

    def run(self) -> None:
        request = ComparisonRequest(
            self._args.split, str(self._args.data), official=self._args.official
        )
        for study in self._studies:
            self._write(study, Comparison(self._train(study), request))

    def _train(self, study: Study) -> dict[str, list[Run]]:
        """Each row's runs, by its label."""
        rows = [row for row in study.rows if row.label not in self._obstacles[study.name]]
        runs: dict[str, list[Run]] = {row.label: [] for row in rows}
        seeds = self._seeds + self._end_seeds
        plan = [(seed, row) for seed in seeds for row in rows if seed in self._seeds_of(study, row)]
        for number, (seed, row) in enumerate(plan, 1):
            name = self._runs.name(study.family, row, seed)
            log.info(f"Study {study.name}, run {number} of {len(plan)}: {name}")
            runs[row.label].append(self._runs.finished(study.family, row, seed))
        return runs

    def _seeds_of(self, study: Study, row: Row) -> list[int]:
        return self._seeds + self._end_seeds * (row in study.ends)

    def _write(self, study: Study, comparison: Comparison) -> None:
        stem, labels = self._args.out / study.name, [row.label for row in study.rows]
        lines = comparison.scores.lines(labels, study.rivals, study.swept or "Model")
        notes = [*comparison.method_notes(), *self._notes(study)]
        table = ScoreTable(study.title, lines, [*notes, f"Signature: {comparison.signature}"])
        write_whole(stem.with_suffix(".md"), table.markdown().encode())
        write_whole(stem.with_suffix(".tex"), table.latex().encode())
        figure = plot(study, comparison.scores, f"{comparison.images}; {CONFIDENCE:.0%} intervals")
        for suffix in (".png", ".pdf"):
            figure.savefig(stem.with_suffix(suffix), dpi=150)
        write_json(stem.with_suffix(".json"), self._document(study, comparison), indent=1)
        print(table.markdown(), flush=True)

    def _document(self, study: Study, comparison: Comparison) -> dict[str, Any]:
        """What `compare` gives, with each row's place in the study."""
        document, labels = comparison.document(), [row.label for row in study.rows]
        for entry in document["rows"]:
            n = labels.index(entry["label"])
            row = study.rows[n]
            entry["changes"] = row.changes
            seeds = self._seeds_of(study, row)
            entry["runs"] = [f"runs/{self._runs.name(study.family, row, s)}" for s in seeds]
            for key, column in {"against_first": "Δ first", "against_previous": "Δ above"}.items():
                gap = comparison.scores.gaps(row.label, study.rivals.get(column, labels)[n])
                entry[key] = gap["CIDEr"]._asdict() if gap else None
        document["missing"] |= self._obstacles[study.name]
        return document | {"seeds": self._seeds}

    def _notes(self, study: Study) -> list[str]:
        recipe = Path(vars(self._args)[f"{study.family}_recipe"]).stem
        changes = ", ".join(f"{k}={v}" for k, v in _overrides(study.family, self._args).items())
        seeds = ", ".join(map(str, self._seeds))
        if study.ends and self._end_seeds:
            seeds += f", and the first and last rows also {', '.join(map(str, self._end_seeds))}"
        return [
            "Δ is the paired difference in CIDEr from the first row"
            f"{', or from the row above' * study.is_cumulative}.",
            f"Recipe {recipe}{changes and f', with {changes}'}. Every row had "
            f"{_schedule(self._recipes[study.family])}, with seeds {seeds}.",
            *(f"Missing ({row}): {cause}." for row, cause in self._obstacles[study.name].items()),
        ]


def _overrides(family: str, args: argparse.Namespace) -> dict[str, str]:
    """By key. A family's own win over those for both."""
    scopes = ("config", family)
    return {key: text for scope in scopes for of, key, text in args.overrides if of == scope}


def _recipe(family: str, args: argparse.Namespace) -> Settings:
    config = get_config(vars(args)[f"{family}_recipe"], family=FAMILIES[family])
    # Both papers ablate without RL. Stopping early would give the rows unlike schedules.
    settings.assign(config, {"rl.steps": 0, "patience": 0, "data.path": str(args.data)})
    for key, text in _overrides(family, args).items():
        if key in ("seed", "data.path"):
            raise UserError(f"{key} cannot be set here. Use --seeds and --data.")
        settings.assign_texts(config, [(key, text)])
    return settings.flatten(config)


def _schedule(recipe: Settings) -> str:
    def length(stage: str) -> str:
        steps, epochs = recipe[f"{stage}.steps"], recipe[f"{stage}.epochs"]
        amount, unit = (epochs, "epoch") if steps is None else (steps, "step")
        return f"{amount:,g} {stage.upper()} {unit}{'s' * (amount != 1)}" if amount else ""

    return " and ".join(filter(None, map(length, ("xe", "rl"))))
