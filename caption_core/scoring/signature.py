"""One line that says how a score was made, to quote beside it."""

import re
from importlib import metadata

from caption_core.scoring.references import References
from input_pipeline.text.tokenizer import TOKENIZER_VERSION


def signature(references: References, official: bool, decoding: str) -> str:
    fields = {
        "tokenizer": "java-ptb" if official else f"python-ptb{TOKENIZER_VERSION}",
        "references": references.digest,
        "images": str(len(references.images)),
        "split": references.split,
        "decoding": re.sub(r"[\s|]+", "_", decoding.strip()) or "unknown",
        "version": _version(),
    }
    return "|".join(f"{name}:{value}" for name, value in fields.items())


def _version() -> str:
    try:
        return metadata.version("tcic-jax")
    except metadata.PackageNotFoundError:
        return "uninstalled"
