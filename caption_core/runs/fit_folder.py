"""What captioning knows of a `fit` folder: that a newer model waits, and what its models wrote."""

import contextlib
import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import Any

import jax

from input_pipeline.errors import log
from input_pipeline.json_files import Location, read_json
from input_pipeline.photos.examples import Seen
from input_pipeline.readers.photo_files import FIT_MARK

RECORD, NEXT = "fit.json", "next"


def _fit_folder(run: Location) -> Path | None:
    """That of which `run` is the model, the waiting one or an earlier one."""
    above = [run, *run.parents[:2]] if isinstance(run, Path) else []
    return next((folder for folder in above if (folder / FIT_MARK).exists()), None)


def tell_of_newer(run: Location) -> None:
    if _fit_folder(run) != run or not (record := run / NEXT / RECORD).exists():
        return
    if read_json(record).get("is_finished"):
        newer, cure = "scored worse", "Repeat fit with --replace to take it"
    else:
        newer, cure = "is unfinished", "Repeat fit to finish it"
    log.warning(
        f"warning: {run} still holds the model of the earlier photos and captions, which knows "
        f"what you have since corrected or removed. The newer one, in {NEXT}/, {newer}. {cure}."
    )


def keys_of(name: str, digest: str, caption: str) -> set[str]:
    """Digests of a caption's words, with its photo's name and with its photo's content."""
    texts = (f"{photo} {caption}" for photo in (PurePath(name).stem, digest))
    plain = (re.sub(r"\W", "", unicodedata.normalize("NFKC", text).casefold()) for text in texts)
    return {hashlib.sha256(text.encode()).hexdigest()[:16] for text in plain}


def record_drafts(run: Location, photos: Sequence[Seen], rows: Sequence[dict[str, Any]]) -> None:
    """So that a later `fit` does not score a model against its own captions."""
    if folder := _fit_folder(run):
        add_drafts(
            folder,
            (
                key
                for photo, row in zip(photos, rows, strict=True)
                for caption in row.get("samples") or [row["caption"], *row.get("others", ())]
                for key in keys_of(photo.name, photo.digest, caption)
            ),
        )


def add_drafts(folder: Path, keys: Iterable[str]) -> None:
    name = f"drafts{jax.process_index() or ''}.txt"  # NFS loses what hosts append to one file
    # A folder that cannot be written to cannot be fitted again either.
    with contextlib.suppress(OSError), (folder / name).open("a", encoding="ascii") as file:
        file.write("".join(f"\n{key}" for key in keys))


def recorded_drafts(folder: Path) -> set[str]:
    texts = (path.read_text("ascii", "ignore") for path in folder.glob("drafts*.txt"))
    return {key for text in texts for key in text.split()}
