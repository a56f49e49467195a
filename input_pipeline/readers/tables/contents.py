"""What a sample of a column's cells shows it to hold, whatever its head."""

import re
from collections.abc import Sequence
from typing import Any

from input_pipeline.readers.image_names import is_photo, looks_like_name, without_number
from input_pipeline.readers.records import SPLIT_OF_NAME


def holds_photos(cells: Sequence[Any]) -> bool:
    return bool(cells) and all(isinstance(c, str) and is_photo(without_number(c)) for c in cells)


def holds_names(cells: Sequence[Any]) -> bool:
    """Photos, ids, addresses or other numbers."""
    return all(looks_like_name(without_number(str(cell))) for cell in cells)


def holds_splits(cells: Sequence[Any]) -> bool:
    return bool(cells) and all(isinstance(c, str) and c.lower() in SPLIT_OF_NAME for c in cells)


def holds_sentences(value: Any, depth: int = 4) -> bool:
    """Two words with a space between them, or letters of a script that may have no spaces."""
    if isinstance(value, str):
        words = re.search(r"[^\W\d_]\W? [^\W\d_]|[\u0e00-\ud7ff]{2}", value[:200])
        return words is not None and not is_photo(value)
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and any(holds_sentences(item, depth - 1) for item in inner)


def is_true(cell: Any) -> bool:
    return str(cell).lower() in ("true", "1", "1.0")
