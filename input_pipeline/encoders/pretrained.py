"""Finds a pretrained model's files, and knows them again by their digest."""

import dataclasses
import functools
import hashlib
import importlib.util
import re
from pathlib import Path

from input_pipeline.errors import UserError

_FILES = ("*.json", "*.safetensors", "*.model")  # that are downloaded
_DIGESTED = ("config.json", "preprocessor_config.json", "*.safetensors")
_OPTIONAL = "preprocessor_config.json"  # timm's models keep theirs in config.json
_READING = ("processor_config.json", "tokenizer.json", "*.model")  # how it reads photos and texts
_EXTRA = ("torch", "torchvision", "transformers", "timm")


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """A model is known by its files' digest, so a copy serves wherever it lies."""

    model: str  # a name on the Hugging Face Hub; a folder; or in an export, only a folder's name
    revision: str | None  # the Hub's commit
    sha256: str  # see `digest`. One from before extractor 4 has only its first part.

    @classmethod
    def find(cls, model: str) -> "Pretrained":
        folder = _locate(model, None)
        if _is_folder(model):
            return cls(str(folder), None, digest(folder))
        return cls(model, folder.name, digest(folder))

    def folder(self, role: str, copy: str | None = None) -> Path:
        """Where its files are: in the `copy` that the user names, or where the extractor says."""
        if copy is None and self.revision is None and not _is_folder(self.model):
            raise UserError(
                f"The {role} was read from the folder {self.model}, which is not here. "
                f"Name a copy of it with --{role}."
            )
        folder = _locate(copy, None) if copy else _locate(self.model, self.revision)
        if not self.is_known_by(digest(folder)):
            raise UserError(
                f"{folder} is not the {role} that made the features, which was {self}: its files "
                f"differ. Name an exact copy with --{role}."
            )
        return folder

    def is_known_by(self, sha256: str) -> bool:
        """As far as both digests go."""
        return all(a == b for a, b in zip(self.sha256.split("+"), sha256.split("+"), strict=False))

    def bytes_on_disk(self) -> int | None:
        """The size of its files, or None where they are not on this machine. No network is used."""
        folder = _cached(self.model, self.revision) if self.revision else Path(self.model)
        if folder is None or not any(folder.glob("*.safetensors")):
            return None
        return sum(path.stat().st_size for pattern in _FILES for path in folder.glob(pattern))

    def __str__(self) -> str:
        return f"{self.model} at {self.revision[:12]}" if self.revision else self.model


def bytes_to_download(model: str, revision: str | None = None) -> int | None:
    """0 for a folder, or a model in the cache. None where the Hub does not say."""
    if revision is None and _is_folder(model):
        return 0
    import huggingface_hub

    from input_pipeline.hub import cached

    try:
        if cached(model, revision, _FILES):
            return 0
        with huggingface_hub.utils.disable_progress_bars():
            files = huggingface_hub.snapshot_download(
                model, revision=revision, allow_patterns=list(_FILES), dry_run=True
            )
    except Exception:  # the download itself will name the cause
        return None
    return sum(file.file_size for file in files if file.will_download)


def require_extra(subject: str = "A detector") -> None:
    """For the models that run in PyTorch."""
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        raise UserError(
            f"{subject} needs {', '.join(missing)}. In a clone of tcic-jax, install the "
            'photos extra: pip install ".[photos]"'
        )


@functools.cache
def digest(folder: Path) -> str:
    """Of its weights and settings; then a "+"; then of its tokenizer and processor."""
    whole = hashlib.sha256()
    for pattern in _DIGESTED:
        if not (paths := sorted(folder.glob(pattern))) and pattern != _OPTIONAL:
            raise UserError(
                f"{folder} has no {pattern}. Give a model and its image processor as "
                "transformers' save_pretrained writes them."
            )
        for path in paths:
            whole.update(_file_digest(path))
    reading = [path for pattern in _READING for path in sorted(folder.glob(pattern))]
    rest = hashlib.sha256(b"".join(path.name.encode() + _file_digest(path) for path in reading))
    return f"{whole.hexdigest()}+{rest.hexdigest()[:16]}"


def _file_digest(path: Path) -> bytes:
    """The Hub's cache names a large file by its SHA-256, and links to it once it is whole.

    That name is believed, unless the file has been written to since.
    """
    blob = path.parent / path.readlink() if path.is_symlink() else path  # it may link on
    is_cached = blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name)
    if is_cached and blob.stat().st_mtime_ns <= path.lstat().st_mtime_ns:
        return bytes.fromhex(blob.name)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _is_folder(model: str) -> bool:
    return Path(model).expanduser().is_dir()


def _locate(model: str, revision: str | None) -> Path:
    if revision is None and _is_folder(model):
        return Path(model).expanduser().resolve()
    from input_pipeline.hub import download

    return download(model, revision, _FILES)


def _cached(model: str, revision: str | None) -> Path | None:
    import huggingface_hub

    try:
        config = huggingface_hub.try_to_load_from_cache(model, "config.json", revision=revision)
    except ValueError:  # not a name that the Hub allows
        return None
    return Path(config).parent if isinstance(config, str) else None
