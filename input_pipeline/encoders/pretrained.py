"""Finds a pretrained model's files, and knows them again by their digest."""

import dataclasses
import functools
import hashlib
import importlib.util
from pathlib import Path

from input_pipeline.errors import UserError

_DIGESTED = ("config.json", "preprocessor_config.json", "*.safetensors")
_OPTIONAL = "preprocessor_config.json"  # timm's models keep theirs in config.json
_EXTRA = ("torch", "torchvision", "transformers", "timm")


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A model is known by its files' digest, so a copy serves wherever it lies."""

    model: str  # a name on the Hugging Face Hub, or a folder
    revision: str | None  # the Hub's commit
    sha256: str

    @classmethod
    def find(cls, model: str) -> "Pretrained":
        folder = _locate(model, None)
        if _is_folder(model):
            return cls(str(folder), None, digest(folder))
        return cls(model, folder.name, digest(folder))

    def folder(self, role: str, copy: str | None = None) -> Path:
        """Where its files are: in the `copy` that the user names, or where the recipe says."""
        if copy is None and self.revision is None and not Path(self.model).is_dir():
            raise UserError(
                f"The {role} was read from {self.model}, which is not on this machine. "
                f"Name a copy of it with --{role}."
            )
        folder = _locate(copy, None) if copy else _locate(self.model, self.revision)
        if digest(folder) != self.sha256:
            raise UserError(
                f"{folder} is not the {role} that made the features, which was {self}: its files "
                f"differ. Name an exact copy with --{role}."
            )
        return folder

    def __str__(self) -> str:
        return f"{self.model} at {self.revision[:12]}" if self.revision else self.model


def require_extra(subject: str = "A detector") -> None:
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise UserError(
            f"{subject} needs {', '.join(missing)}. In a clone of tcic-jax, install the "
            'photos extra: pip install ".[photos]"'
        )


def _is_folder(model: str) -> bool:
    return Path(model).expanduser().is_dir()


def _locate(model: str, revision: str | None) -> Path:
    if revision is None and _is_folder(model):
        return Path(model).expanduser().resolve()
    from input_pipeline.hub import download

    return download(model, revision)


@functools.cache
def digest(folder: Path) -> str:
    whole = hashlib.sha256()
    for pattern in _DIGESTED:
        if not (paths := sorted(folder.glob(pattern))) and pattern != _OPTIONAL:
            raise UserError(
                f"{folder} has no {pattern}. Give a model and its image processor as "
                "transformers' save_pretrained writes them."
            )
        for path in paths:
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
