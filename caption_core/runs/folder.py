"""A run's folder, and its config.json."""

import contextlib
import copy
import functools
import json
import os
import pathlib
import shlex
import zlib
from collections.abc import Iterator
from typing import Any

from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.family import Family
from caption_core.runs import config_file, fit_folder
from caption_core.runs.upgrade import FIRST_EXPORTS_FILES
from input_pipeline import Dataset, UserError, outputs
from input_pipeline.data.assets import (
    EXPORT_ARRAYS,
    EXPORT_CHECKSUMS,
    Assets,
    Export,
    is_export,
    read_export,
)
from input_pipeline.data.remote import is_url, locate
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import log, some_of
from input_pipeline.json_files import Location, check_writable, write_json, write_whole
from input_pipeline.toy import build_toy_world

_TOY_FOLDER = "synthetic_data"
_HUB = "hf://"
_PATH_KEYS = ("data.path", "init_from")
# Mounted cloud storage, which looks local but has no locks or appends.
_CLOUD_MOUNTS: tuple[str, ...] = ("/content/drive/", "/content/gdrive/", "/gcs/")


def entries_of(folder: Location) -> list[Location]:
    """Not by glob, which hides errors, and in epath takes the folder's name for a pattern."""
    return sorted(folder.iterdir()) if folder.exists() else []


def is_on_hub(workdir: str | os.PathLike[str]) -> bool:
    return str(workdir).startswith(_HUB)


def fetched(workdir: str | os.PathLike[str]) -> "RunFolder":
    """The run, which is first downloaded if it is named as hf://OWNER/NAME[@REVISION]."""
    if not is_on_hub(workdir):
        return RunFolder(workdir)
    from input_pipeline.hub import download

    name, _, revision = str(workdir).removeprefix(_HUB).strip("/").partition("@")
    otherwise = "give the folder of a copy"
    folder = download(name, revision or None, [config_file.NAME, EXPORT_CHECKSUMS], otherwise)
    described = folder / config_file.NAME
    if not described.exists() or config_file.FORMAT.encode() not in described.read_bytes():
        raise UserError(f"{workdir} is not an export of tcic-jax. Check the name.")
    files = ("*.json", EXPORT_ARRAYS) if is_export(folder) else FIRST_EXPORTS_FILES
    return RunFolder(download(name, folder.name, files, otherwise))


class RunFolder:
    def __init__(self, workdir: str | os.PathLike[str]) -> None:
        if is_on_hub(workdir):
            raise UserError(
                f"{workdir} is on the Hugging Face Hub, from where a model can only be loaded, to "
                "caption or evaluate. For more, use a copy: hf download OWNER/NAME --local-dir DIR"
            )
        path = locate(workdir)
        self.in_bucket = is_url(path)
        self.path: Location = path if self.in_bucket else path.resolve()
        self.is_plain_disk = not (self.in_bucket or str(self.path).startswith(_CLOUD_MOUNTS))
        self._config_file = self.path / config_file.NAME

    def __str__(self) -> str:
        return str(self.path)

    @functools.cached_property
    def export(self) -> Export | None:
        """What it holds if it is an export, once all its checksums are found right."""
        return read_export(self.path) if is_export(self.path) else None

    @property
    def has_begun(self) -> bool:
        """Whether training has saved a checkpoint to resume from."""
        return bool(entries_of(self.path / "checkpoints")) and self._config_file.exists()

    @property
    def as_init_from(self) -> str:
        """The flag that starts another run from this one, as a shell takes it."""
        return f"--config.init_from={shlex.quote(str(self))}"

    def assets(self) -> Assets:
        """Once their checksums are found right."""
        if self.export:
            return self.export.assets
        for name, checksum in dict(self.document()["assets"]).items():
            file = self.path / ASSETS_FOLDER / name
            if not file.exists() or zlib.crc32(file.read_bytes()) != checksum:
                raise UserError(
                    f"{file} is missing or damaged. Restore it, from a copy or from the "
                    f"{ASSETS_FOLDER}/ of the run's dataset."
                )
        return Assets.in_folder(self.path / ASSETS_FOLDER)

    def config(self, family: Family | None) -> ConfigDict:
        """Up to date, and with whole paths. Without the family, only the keys that all share."""
        config = config_file.config_of(self._config_file, self.document(), family)
        paths = {key: settings.flatten(config)[key] for key in _PATH_KEYS}
        inside = {k: str(self.path / v[2:]) for k, v in paths.items() if v.startswith("./")}
        return settings.assign(config, inside)

    def document(self) -> dict[str, Any]:
        """config.json."""
        _ = self.export  # so that damage to an export is not taken for an edit
        if not self._config_file.exists():
            raise UserError(f"{self} holds no run: it has no config.json. Check --workdir.")
        return config_file.read_document(self._config_file)

    def write(self, family: Family, config: ConfigDict, dataset: Dataset) -> None:
        """Record the config, and all that captioning needs of the dataset."""
        # A path inside the run is stored from there, so that the run can move.
        paths, here = {k: settings.flatten(config)[k] for k in _PATH_KEYS}, f"{self}/"
        inside = {k: f"./{v.removeprefix(here)}" for k, v in paths.items() if v.startswith(here)}
        config = settings.assign(copy.deepcopy(config), inside)
        document = config_file.document_of(family, config, dataset.fingerprint, dataset.synthetic)
        sources = (dataset.path / ASSETS_FOLDER).iterdir()
        assets = {s.name: s.read_bytes() for s in sources if not s.is_dir() and s.name[0] != "."}
        if dataset.schema.extras:  # which were attached after the dataset's own file was written
            assets["schema.json"] = json.dumps(dataset.schema.document()).encode()
        document["assets"] = {name: zlib.crc32(assets[name]) for name in sorted(assets)}
        write_json(self._config_file, document, indent=1)
        (self.path / ASSETS_FOLDER).mkdir(exist_ok=True)
        for name, content in assets.items():
            write_whole(self.path / ASSETS_FOLDER / name, content)

    def check_is_ours(self) -> None:
        """Training may use a new folder, an empty one, or a run."""
        names = [path.name for path in entries_of(self.path)]
        others = [name for name in names if not name.startswith(".") and name != _TOY_FOLDER]
        if self._config_file.name in names:
            self.document()
            if self.export:
                raise UserError(
                    f"{self} is an export, which has nothing to resume from. Start a new "
                    f"--workdir with {self.as_init_from}."
                )
        elif others and fit_folder.RECORD not in names:  # which `fit` writes before the run begins
            raise UserError(
                f"{self} holds other files ({some_of(others)}) and no run, and nothing is "
                "overwritten. Choose a new or empty --workdir."
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainers out. The system frees the lock when its holder dies."""
        check_writable(
            self.path,
            "Free some space if the disk is full. If it is read-only, choose another --workdir; "
            "to resume, copy the run there first.",
        )
        busy = (
            f"Another trainer is at work in {self}. Stop it, or choose another --workdir. "
            "Evaluating works meanwhile."
        )
        if not self.is_plain_disk:
            log.warning(f"{self} cannot be locked: run only one trainer in it.")
        with outputs.locked(self.path, busy) if self.is_plain_disk else contextlib.nullcontext():
            yield

    def own_dataset(self) -> Dataset | None:
        """The one that the run trained on, if that is still at its `data.path`."""
        with contextlib.suppress(UserError, OSError):
            dataset = self.open_dataset(self.config(None).data.path)
            if dataset.fingerprint == self.document()["dataset_fingerprint"]:
                return dataset
        return None

    def open_dataset(self, path: str | os.PathLike[str]) -> Dataset:
        """The dataset that a `data.path` names. The toy world is generated inside the run."""
        if not path:
            raise UserError(
                "data.path is not set. Pass --config.data.path=DATASET, the folder that "
                "`tcic-jax prepare` wrote."
            )
        if path != settings.TOY_WORLD:
            return Dataset(path)
        if self.in_bucket:
            raise UserError("The toy world is generated inside the run. Give a local --workdir.")
        toy = pathlib.Path(self.path / _TOY_FOLDER)
        return Dataset(toy) if toy.exists() else build_toy_world(toy)
