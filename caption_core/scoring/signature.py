"""One line that says how a score was made, to quote beside it."""

import dataclasses
import re
from importlib import metadata

from caption_core.scoring.references import References


def signature(
    references: References, official: bool, decoding: str, idf: References | None = None
) -> str:
    fields = {
        "tokenizer": _tokenizer_name(references, official),
        "references": references.digest,
        **({"idf": idf.digest} if idf else {}),
        "images": str(len(references.images)),
        "split": references.split,
        "decoding": re.sub(r"[\s|]+", "_", decoding.strip()) or "unknown",
        "version": _version(),
    }
    return "|".join(f"{name}:{value}" for name, value in fields.items())


def _tokenizer_name(references: References, official: bool) -> str:
    tokenizer = references.tokenizer.for_scoring
    if tokenizer.kind != "words":
        return f"{tokenizer.kind}{tokenizer.version}"
    if official:
        return "java-ptb"
    # Where later rules change no token, as in English, the score compares with the first version's.
    first = dataclasses.replace(tokenizer, version=1)
    chunks = {chunk for texts in references.captions for text in texts for chunk in text.split()}
    same = all(first.split(chunk) == tokenizer.split(chunk) for chunk in chunks)
    return f"python-ptb{1 if same else tokenizer.version}"


def _version() -> str:
    try:
        return metadata.version("tcic-jax")
    except metadata.PackageNotFoundError:
        return "uninstalled"
