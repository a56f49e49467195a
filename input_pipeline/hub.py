"""Fetches a model from the Hugging Face Hub, or finds it in the Hub's cache."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import filter_repo_objects, tqdm

from input_pipeline.errors import UserError

_PRETRAINED_COPY = "give the folder of a copy with --detector or --encoder"
_PATIENCE = 5  # seconds, for news of a model that is in the cache


class _LateBar(tqdm):
    """The Hub's own bar is drawn even where all is in the cache."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"disable": None, "leave": False, "delay": 2})


def download(
    model: str,
    revision: str | None,
    files: Sequence[str],
    otherwise: str = _PRETRAINED_COPY,
) -> Path:
    """The folder of `model` at `revision`, or at its newest commit.

    `files` are the patterns to fetch, and `otherwise` tells the user how to do without the Hub.
    """
    try:
        return cached(model, revision, files) or Path(
            huggingface_hub.snapshot_download(
                model, revision=revision, allow_patterns=list(files), tqdm_class=_LateBar
            )
        )
    except Exception as error:  # from the Hub's client, its HTTP library, its Xet or the disk
        # What keeps the Hub from answering may be reported as a model missing from the cache.
        is_wrapper = isinstance(error, errors.LocalEntryNotFoundError)
        reason = (error.__cause__ if is_wrapper else None) or error
        cause = str(reason).strip().partition("\n")[0]
        raise UserError(
            f"{model} is not a folder, and could not be had from the Hugging Face Hub "
            f"({type(reason).__name__}: {cause:.200}). {_cure(reason)}, or {otherwise}."
        ) from error


def cached(model: str, revision: str | None, files: Sequence[str]) -> Path | None:
    """Its folder in the cache, unless the Hub answers that it has more.

    Ask this before `snapshot_download`, which waits for ever. It raises where neither can serve.
    """
    folder = None
    with contextlib.suppress(errors.LocalEntryNotFoundError):
        folder = Path(
            huggingface_hub.snapshot_download(
                model, revision=revision, allow_patterns=list(files), local_files_only=True
            )
        )
    if folder and folder.name == revision:  # a commit never changes
        with contextlib.suppress(Exception):  # older clients keep no list of its files
            huggingface_hub.get_cached_repo_tree(model, revision=revision)
            return folder  # which was checked against that list
    try:
        patience = _PATIENCE if folder else constants.HF_HUB_ETAG_TIMEOUT
        newest = huggingface_hub.model_info(model, revision=revision, timeout=patience)
    except (errors.HTTPError, OSError):
        if folder is None:
            raise
        return folder
    if not (folder and folder.name == newest.sha and newest.siblings):
        return None
    names = filter_repo_objects([f.rfilename for f in newest.siblings], allow_patterns=list(files))
    return folder if all((folder / name).exists() for name in names) else None


def _cure(error: BaseException) -> str:
    """The order matters: most of the Hub's errors are also an OSError."""
    match error:
        case errors.GatedRepoError():
            return "Ask for access on the model's page and run `hf auth login`"
        case errors.HFValidationError() | errors.RepositoryNotFoundError():
            return "Check the name (a private model needs `hf auth login`)"
        case errors.RevisionNotFoundError():
            return (
                "The Hub has no such revision. Check it, extract the features again if it is theirs"
            )
        case errors.OfflineModeIsEnabled():
            return "Unset HF_HUB_OFFLINE"
        case errors.HfHubHTTPError():
            return "The Hub refused: try again later"
        case errors.HTTPError() | ConnectionError() | TimeoutError():
            return "Check the network"
        case OSError():
            return f"Check that {constants.HF_HUB_CACHE} is writable and has room (see HF_HOME)"
    return "Try again"
