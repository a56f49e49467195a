"""Trains each row once for each seed, and remembers what is done."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

import sfa_jax
import tcic_jax
from benchmarks.ablations.studies import Row, Settings
from caption_core.comparison.runs import Run
from caption_core.config import settings
from caption_core.training.trainer import train
from input_pipeline import Dataset, UserError
from input_pipeline.errors import some_of
from input_pipeline.json_files import check_format, read_json, write_json, write_whole

FAMILIES = {"tcic": tcic_jax.FAMILY, "sfa": sfa_jax.FAMILY}
_FORMAT, _VERSION = "tcic-jax ablation", 1
# These may change between one start and the next, as they change no weight.
_FREE = ("data.path", "data.loader", "log_every", "checkpoint_every")


class Runs:
    """The runs under `folder`. `recipes` has each family's settings, which its rows then change."""

    def __init__(self, folder: Path, dataset: Dataset, recipes: Mapping[str, Settings]) -> None:
        self._folder, self._dataset, self._recipes = folder, dataset, recipes

    def claim_folder(self) -> None:
        """Record the data and settings. Other ones than before would put unlike rows in a table."""
        path, fingerprint = self._folder / "ablations.json", self._dataset.fingerprint
        record: dict[str, Any]
        record = {"format": _FORMAT, "version": _VERSION, "dataset": fingerprint, "recipes": {}}
        if path.exists():
            record = read_json(path)
            check_format(path, record, _FORMAT, _VERSION)
        elif others := sorted(file.name for file in self._folder.glob("[!.]*")):
            raise UserError(
                f"{self._folder} holds other files ({some_of(others)}), and nothing is "
                "overwritten. Choose a new or empty --out."
            )
        changes = ["another dataset"] * (record["dataset"] != fingerprint)
        for family, now in self._recipes.items():
            before = settings.flatten(_config(family, record["recipes"].setdefault(family, now)))
            changes += [
                f"{family} {key}: {before[key]!r} -> {now[key]!r}"
                for key in now
                if now[key] != before[key] and key not in _FREE
            ]
        if changes:
            raise UserError(
                f"{self._folder} was begun with other settings:\n  "
                + "\n  ".join(changes)
                + "\nUndo them, or choose a new --out."
            )
        self._folder.mkdir(parents=True, exist_ok=True)
        write_json(path, record, indent=1)

    def obstacle(self, family: str, row: Row) -> str:
        """The inputs that the row needs and the data lacks. A wrong setting is refused."""
        config, schema = (
            _config(family, {**self._recipes[family], **row.changes}),
            self._dataset.schema,
        )
        settings.check_config(config)
        FAMILIES[family].objective(config)
        if absent := [
            n for n in FAMILIES[family].inputs(config, schema) if n not in schema.sources
        ]:
            return f"the dataset has no {' or '.join(absent)}"
        FAMILIES[family].outline(config, schema)
        return ""

    def name(self, family: str, row: Row, seed: int) -> str:
        """From what differs from the recipe, so that studies share the row that they both have."""
        differences = [
            f"{key.partition('.')[2]}-{value}".lower()
            for key, value in row.changes.items()
            if value != self._recipes[family][key]
        ]
        return f"{family}/{'+'.join(differences) or 'full'}/seed{seed}"

    def finished(self, family: str, row: Row, seed: int) -> Run:
        """The row's run for this seed, which is trained first if it has to be."""
        name = self.name(family, row, seed)
        workdir, marker = self._folder / "runs" / name, self._folder / "finished" / name
        if not (marker.exists() and workdir.exists()):
            config = _config(family, {**self._recipes[family], **row.changes, "seed": seed})
            train(config, workdir, family=FAMILIES[family])
            marker.parent.mkdir(parents=True, exist_ok=True)
            write_whole(marker, b"")
            jax.clear_caches()  # or every row's programs would stay in memory
        return Run(workdir, [FAMILIES[family]])


def _config(family: str, values: Settings) -> ConfigDict:
    return settings.assign(FAMILIES[family].defaults(), values)
