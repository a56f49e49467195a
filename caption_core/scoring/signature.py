"""One line that says how a score was made, to quote beside it."""

import re
from importlib import metadata

from caption_core.scoring.references import References


def signature(
    references: References,
    official: bool,
    decoding: str,
    idf: References | None = None,
    match: str = "",
) -> str:
    fields = (
        {
            "tokenizer": _tokenizer_name(references, official),
            "references": references.digest,
        }
        if any(references.captions)
        else {}
    )
    fields |= {
        **({"idf": idf.digest} if idf else {}),
        **({"match": re.sub(r"[\s|]+", "_", match)} if match else {}),
        "images": str(len(references.images)),
        "split": references.split,
        "decoding": re.sub(r"[\s|]+", "_", decoding.strip()) or "unknown",
        "version": _version(),
    }
    return "|".join(f"{name}:{value}" for name, value in fields.items())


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
