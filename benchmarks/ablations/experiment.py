"""From the command's arguments to runs, and from the runs to each study's files."""

import argparse
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.ablations.findings import Findings, find
from benchmarks.ablations.plots import plot
from benchmarks.ablations.runs import FAMILIES, Runs
from benchmarks.ablations.studies import FAMILY_OF_STUDY, Settings, Study, make_study
from benchmarks.ablations.tables import latex, make_table, markdown
from caption_core.commands.train import parse_value
from caption_core.config import settings
from caption_core.family import get_config
from caption_core.scoring.coco import heading
from caption_core.scoring.java import java_version
from caption_core.scoring.references import dataset_images, split_references
from caption_core.scoring.signature import signature
from caption_core.scoring.significance import CONFIDENCE
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log
from input_pipeline.json_files import write_json, write_whole


class Experiment:
    """Making one checks all that can be checked, so that no mistake waits behind hours of work."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args, self._dataset = args, Dataset(args.data)
        self._seeds = list(dict.fromkeys(args.seeds))
        self._references = split_references(dataset_images(self._dataset), args.split)
        if len(self._references.images) < 2:
            raise UserError(
                f"{args.data} has too few images with captions in split {args.split}. "
                "Choose another --split."
            )
        if args.official:
            java_version()
        for seed in self._seeds:
            settings.check_value("A seed", seed, settings.between(0, 2**31 - 1))
        names = list(dict.fromkeys(args.studies))
        self._recipes = {FAMILY_OF_STUDY[n]: _recipe(FAMILY_OF_STUDY[n], args) for n in names}
        self._studies = [
            make_study(name, self._recipes[FAMILY_OF_STUDY[name]], args.themes, args.gammas)
            for name in names
        ]
        self._runs = Runs(args.out, self._dataset, args.split, self._recipes)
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
        for study in self._studies:
            captions, decoding = self._captions(study)
            findings = find(study, captions, self._references, self._args.official)
            self._write(study, findings, signature(self._references, self._args.official, decoding))

    def _captions(self, study: Study) -> tuple[dict[str, list[list[str]]], str]:
        """Each row's captions by seed, of the images that have references; and their decoding."""
        rows = [row for row in study.rows if row.label not in self._obstacles[study.name]]
        is_scored = self._dataset.counts("caption")[self._dataset.indices(self._args.split)] > 0
        captions: dict[str, list[list[str]]] = {row.label: [] for row in rows}
        decodings = set()
        for number, (seed, row) in enumerate(((s, r) for s in self._seeds for r in rows), 1):
            name = self._runs.name(study.family, row, seed)
            log.info(f"Study {study.name}, run {number} of {len(rows) * len(self._seeds)}: {name}")
            texts, decoding = self._runs.outcome(study.family, row, seed)
            captions[row.label].append(list(itertools.compress(texts, is_scored)))
            decodings.add(decoding)
        return captions, "/".join(sorted(decodings))

    def _write(self, study: Study, findings: Findings, signed: str) -> None:
        stem, notes = self._args.out / study.name, self._notes(study, findings)
        table = make_table(study, findings, [*notes, f"Signature: {signed}"])
        write_whole(stem.with_suffix(".md"), markdown(table).encode())
        write_whole(stem.with_suffix(".tex"), latex(table).encode())
        figure = plot(study, findings, f"{self._images()}; {CONFIDENCE:.0%} intervals")
        for suffix in (".png", ".pdf"):
            figure.savefig(stem.with_suffix(suffix), dpi=150)
        rows = [
            {
                "label": row.label,
                "changes": row.changes,
                "runs": [f"runs/{self._runs.name(study.family, row, s)}" for s in self._seeds],
                **_as_json(findings.rows[row.label]),
            }
            for row in study.rows
            if row.label in findings.rows
        ]
        missing = findings.missing | self._obstacles[study.name]
        document = {"rows": rows, "seeds": self._seeds, "missing": missing, "signature": signed}
        write_json(stem.with_suffix(".json"), document, indent=1)
        print(markdown(table), flush=True)

    def _images(self) -> str:
        synthetic = "synthetic " * self._dataset.synthetic
        return f"{len(self._references.images):,} {synthetic}{self._args.split} images"

    def _notes(self, study: Study, findings: Findings) -> list[str]:
        args, seeds = self._args, ", ".join(map(str, self._seeds))
        recipe = Path(vars(args)[f"{study.family}_recipe"]).stem
        changes = ", ".join(f"{k}={v}" for k, v in _overrides(study.family, args).items())
        chosen = "this same split" if args.split == "val" else "the val split"
        intervals = (
            f"Means of seeds {seeds}, with {CONFIDENCE:.0%} intervals over images and seeds."
            if len(self._seeds) > 1
            else f"Seed {seeds} alone, so the {CONFIDENCE:.0%} intervals cover the choice of "
            "images and not the luck of training."
        )
        gaps = {heading(key): cause for key, cause in findings.missing.items()}
        return [
            f"Scores times 100, on {self._images()} of {self._dataset.path.resolve().name}. "
            f"{intervals} Δ is the paired difference in CIDEr from the first row"
            f"{', or from the row above' * study.is_cumulative}.",
            f"Recipe {recipe}{changes and f', with {changes}'}. Every row had "
            f"{_schedule(self._recipes[study.family])}; its weights were chosen on {chosen}.",
            *(
                f"Missing ({k}): {cause}."
                for k, cause in (gaps | self._obstacles[study.name]).items()
            ),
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
        settings.assign(config, {key: parse_value(key, text, settings.key_type(config, key))})
    return settings.flatten(config)


def _schedule(recipe: Settings) -> str:
    def length(stage: str) -> str:
        steps, epochs = recipe[f"{stage}.steps"], recipe[f"{stage}.epochs"]
        amount, unit = (epochs, "epoch") if steps is None else (steps, "step")
        return f"{amount:,g} {stage.upper()} {unit}{'s' * (amount != 1)}" if amount else ""

    return " and ".join(filter(None, map(length, ("xe", "rl"))))


def _as_json(value: Any) -> Any:
    fields = value._asdict() if hasattr(value, "_asdict") else value
    return {k: _as_json(v) for k, v in fields.items()} if isinstance(fields, Mapping) else fields
