"""One line that says how a score was made, to quote beside it."""

import re
from importlib import metadata

from caption_core.scoring.references import References


def signature(
    references: References,
    official: bool,
    decoding: str,
    idf: References | None = None,
    match: str | None = None,
) -> str:
    has_references = any(references.captions)
    fields = {
        "tokenizer": has_references and _tokenizer_name(references, official),
        "references": has_references and references.digest,
        "idf": idf and idf.digest,
        "match": match,
        "images": str(len(references.images)),
        "split": references.split,
        "decoding": decoding.strip() or "unknown",
        "version": _version(),
    }
    return "|".join(re.sub(r"[\s|]+", "_", f"{name}:{v}") for name, v in fields.items() if v)


def _tokenizer_name(references: References, official: bool) -> str:
    tokenizer = references.tokenizer.for_scoring
    if official and tokenizer.kind == "words":
        return "java-ptb"
    return tokenizer.name_for(text for texts in references.captions for text in texts)


def _version() -> str:
    try:
        return metadata.version("tcic-jax")
    except metadata.PackageNotFoundError:
        return "uninstalled"
