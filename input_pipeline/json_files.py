"""The JSON files of datasets and runs."""

import json
from typing import Any, TypeAlias

from input_pipeline.errors import UserError

# A pathlib.Path, or the etils.epath.Path of a run, which may lie in a bucket.
Location: TypeAlias = Any


def read_json(path: Location) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} is missing. Copy its folder again, whole.") from None
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Copy its folder again, whole.") from None


def write_json(path: Location, value: Any, indent: int | None = None) -> None:
    write_whole(path, (json.dumps(value, ensure_ascii=False, indent=indent) + "\n").encode())


def write_whole(path: Location, content: bytes) -> None:
    """Readers see the old file or the new one, never half of one."""
    partial = path.parent / f".{path.name}.partial"
    partial.write_bytes(content)
    partial.replace(path)


def check_format(path: Location, document: Any, name: str, newest: int) -> None:
    """Refuse a file of another kind, or one from a later release."""
    if not isinstance(document, dict) or document.get("format") != name:
        raise UserError(f"{path} does not belong to a {name}. Check the path.")
    if document["version"] > newest:
        raise UserError(
            f"{path} is in {name} format {document['version']}, and this release reads "
            f"formats up to {newest}. Upgrade tcic-jax."
        )
