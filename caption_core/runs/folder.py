"""A run's folder, and its config.json."""

import contextlib
import os
import pathlib
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import filelock
from etils import epath
from ml_collections import ConfigDict

from caption_core.config import settings
from caption_core.config.installed import program_of
from caption_core.family import Family
from caption_core.modeling.model import CaptionModel, weights_of
from caption_core.runs import config_file
from input_pipeline import Dataset, Schema, UserError
from input_pipeline.data.remote import is_url
from input_pipeline.data.schema import ASSETS_FOLDER
from input_pipeline.errors import log, some_of
from input_pipeline.imports import configure_tensorflow
from input_pipeline.json_files import Location, check_writable, write_json, write_whole
from input_pipeline.toy import build_toy_world

_TOY_FOLDER = "synthetic_data"
_HUB = "hf://"
_EXPORTED_FILES = ("config.json", "choice.json", f"{ASSETS_FOLDER}/*", "best/*")
# Mounted cloud storage, which looks local but has no locks or appends.
_CLOUD_MOUNTS: tuple[str, ...] = ("/content/drive/", "/content/gdrive/", "/gcs/")


class Stored(NamedTuple):
    config: ConfigDict
    schema: Schema
    fingerprint: str  # of the dataset that the run trains on
    synthetic: bool  # whether that dataset is generated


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
    folder = download(name, revision or None, _EXPORTED_FILES, "give the folder of a copy")
    if not (folder / ASSETS_FOLDER / "schema.json").exists():
        raise UserError(f"{workdir} is not an export of tcic-jax. Check the name.")
    return RunFolder(folder)


class RunFolder:
    def __init__(self, workdir: str | os.PathLike[str]) -> None:
        if is_on_hub(workdir):
            raise UserError(
                f"{workdir} is on the Hugging Face Hub, from where a model can only be loaded, to "
                "caption or evaluate. For more, use a copy: hf download OWNER/NAME --local-dir DIR"
            )
        self.in_bucket = is_url(workdir)
        self.path: Location
        if self.in_bucket:
            configure_tensorflow()  # through which epath reaches a bucket
            self.path = epath.Path(workdir)
        else:  # epath would read a local /gs/, /s3/, /az/ or /hf/ as a bucket
            self.path = pathlib.Path(workdir).expanduser().resolve()
        self.is_plain_disk = not (self.in_bucket or str(self.path).startswith(_CLOUD_MOUNTS))
        self._config_file = self.path / "config.json"

    def __str__(self) -> str:
        return str(self.path)

    @property
    def has_begun(self) -> bool:
        """Whether training has saved a checkpoint to resume from."""
        return self._config_file.exists() and bool(entries_of(self.path / "checkpoints"))

    @property
    def as_init_from(self) -> str:
        """The flag that starts another run from this one, as a shell takes it."""
        return f"--config.init_from={shlex.quote(str(self))}"

    def read(self, family: Family) -> Stored:
        if not self._config_file.exists():
            raise UserError(f"{self} holds no run: it has no config.json. Check --workdir.")
        stored = self._read_config_file()
        if stored["family"] != family.name:
            raise UserError(
                f"{self} is a run of {stored['family']}, not of {family.name}. "
                f"Use {program_of(stored['family'], str(stored.get('program', '')))}, or pass its "
                "family= in Python."
            )
        config = config_file.config_of(self._config_file, stored, family)
        schema = Schema.load(self.path)
        return Stored(config, schema, stored["dataset_fingerprint"], stored["synthetic_data"])

    def outline_for(
        self, family: Family, stored: Stored, weights: Mapping[str, Any]
    ) -> CaptionModel:
        """The model that config.json describes, once the run's weights are known to fit it."""
        try:
            outline = family.outline(stored.config, stored.schema)
        except UserError as error:
            raise config_file.edited(self._config_file, error) from None
        wanted, found = (
            {name: f"shape {array.shape}" for name, array in arrays.items()}
            for arrays in (weights_of(outline), weights)
        )
        for name in sorted(wanted | found):
            if wanted.get(name) != found.get(name):
                raise config_file.edited(
                    self._config_file,
                    f"its model settings do not fit the run's weights. For {name} they give "
                    f"{wanted.get(name, 'no array')}, and the weights have "
                    f"{found.get(name, 'none')}.",
                )
        return outline

    def _read_config_file(self) -> dict[str, Any]:
        return config_file.read_document(self._config_file)

    def write(self, family: Family, config: ConfigDict, dataset: Dataset) -> None:
        """Record the config, and all that captioning needs of the dataset."""
        document = {
            "format": config_file.FORMAT,
            "version": config_file.VERSION,
            "family": family.name,
            "program": family.program,
            "dataset_fingerprint": dataset.fingerprint,
            "synthetic_data": dataset.synthetic,
            "trained_as": config_file.model_record(config),
            "config": config.to_dict(),
        }
        self._write(document, dataset.path)

    def write_like(self, run: "RunFolder", config: ConfigDict) -> None:
        """Record what another run records, under this config."""
        self._write(run._read_config_file() | {"config": config.to_dict()}, run.path)

    def _write(self, document: dict[str, Any], origin: Location) -> None:
        write_json(self._config_file, document, indent=1)
        (self.path / ASSETS_FOLDER).mkdir(exist_ok=True)
        for source in (origin / ASSETS_FOLDER).iterdir():
            if not source.is_dir() and not source.name.startswith("."):
                write_whole(self.path / ASSETS_FOLDER / source.name, source.read_bytes())

    def check_is_ours(self) -> None:
        """Training may use a new folder, an empty one, or a run."""
        if self._config_file.exists():
            self._read_config_file()
        elif self.path.exists():
            names = sorted(path.name for path in self.path.iterdir())
            if others := [n for n in names if not n.startswith(".") and n != _TOY_FOLDER]:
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
        # A marker file in the lock's place could outlive a killed trainer.
        lock = filelock.FileLock(self.path / ".lock", timeout=0, fallback_to_soft=False)
        try:
            if not self.is_plain_disk:
                raise OSError("cloud storage has no locks")
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another trainer is at work in {self}. Stop it, or choose another --workdir. "
                "Evaluating works meanwhile."
            ) from None
        except OSError as error:
            log.warning(f"{self} cannot be locked ({error}): run only one trainer in it.")
        try:
            yield
        finally:
            lock.release()

    def open_dataset(self, path: str | os.PathLike[str]) -> Dataset:
        """The dataset that a `data.path` names. The toy world is generated inside the run."""
        if not path:
            raise UserError(
                "data.path is not set. Pass --config.data.path=DATASET, the folder that "
                "`python -m input_pipeline.prepare` wrote."
            )
        if path != settings.TOY_WORLD:
            return Dataset(path)
        if self.in_bucket:
            raise UserError("The toy world is generated inside the run. Give a local --workdir.")
        toy = pathlib.Path(self.path / _TOY_FOLDER)
        return Dataset(toy) if toy.exists() else build_toy_world(toy)
