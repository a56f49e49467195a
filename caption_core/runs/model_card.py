"""The README of an export: what the model is, how it scored, and how to use it."""

import json
import re
from typing import Any

from huggingface_hub import ModelCardData

from caption_core.config.installed import entry_point_of, program_of
from caption_core.family import Family
from caption_core.runs.stored_captions import Decoding
from caption_core.runs.stored_model import StoredModel
from caption_core.scoring.coco import heading, points
from caption_core.scoring.measuring import KEYS
from input_pipeline import Schema, UserError
from input_pipeline.encoders.pretrained import Pretrained
from input_pipeline.photos.examples import extractor_for_photos
from input_pipeline.photos.extractor import is_extracted

_CARD = """\
---
{metadata}
---

# {title} image captioner

{parameters:,} parameters and {words}, trained with tcic-jax on {data} with fingerprint
`{fingerprint:.12}`. These are the weights of {stage} step {step:,}. It decodes
with `{decoding}` unless told otherwise. `config.json` has the rest.

## Use

{use}

To share it, upload this folder to the Hugging Face Hub. Anyone can then give `hf://OWNER/NAME` in
place of the folder.

```sh
hf auth login
hf upload OWNER/NAME . .
```

## Scores

{scores}

## Inputs

| Input | Made by |
|---|---|
{inputs}

## Limits

It knows only what it and its pretrained models were trained on, and repeats that data's biases,
such as guesses at people's gender and age. Captions can name things that are not in the photo.
It knows the words of its training captions, names and numbers among them, and may recite a caption.

{terms} The terms of the training data and of the pretrained models may limit its use.
"""

_PHOTO_USE = """\
With tcic-jax installed, in this folder:

{command}```python
{loading}
print(captioner.caption(["photo.jpg"]))
```

It also needs {pretrained}, from outside this folder.
A model with a revision is downloaded on first use; {flags} can name a local copy.
A detector, or an encoder other than SigLIP or SmolVLM, needs tcic-jax's `photos` extra."""

_FACTS_USE = """

It expects these facts of each photo: {names}. Give them in a table as `--facts-file`, or in Python
as `facts=`, with a dict for each photo."""

_FEATURE_USE = """\
{reason}

```python
from input_pipeline import Dataset
{loading}
# From `tcic-jax prepare --like THIS_FOLDER`.
print(captioner.caption(Dataset("DATASET").examples("test")))
```"""


def model_card(
    stored: StoredModel, decoding: Decoding, facts: dict[str, Any] | None, licence: str | None
) -> str:
    """`facts` come from `card_facts.facts_of`."""
    family, vocabulary, best, inputs = stored.family, stored.vocabulary, stored.best, stored.inputs
    schema, loading = stored.schema.for_export(), _loading(family)
    try:
        recipe = extractor_for_photos(schema, inputs, "It")
        here = extractor_for_photos(stored.schema, inputs, "It")  # with the paths, to measure by
        models = {role: getattr(recipe, role) for role in ("detector", "encoder")}
        used = {role: _as_text(m) + _size(getattr(here, role)) for role, m in models.items() if m}
        known = family.program or entry_point_of(family.name)
        command = f"{program_of(family.name, family.program)} caption --workdir . photo.jpg"
        use = _PHOTO_USE.format(
            command=f"```sh\n{command}\n```\n\n" if known else "",
            loading=loading,
            pretrained=" and ".join(f"the {role} {model}" for role, model in used.items()),
            flags=" or ".join(f"`--{role}`" for role in used),
        )
    except UserError as error:
        reason = f"This model cannot read photos. {_as_text(error)}"
        use = _FEATURE_USE.format(loading=loading, reason=reason)
    if names := schema.facts.names:
        use += _FACTS_USE.format(names=_as_text(", ".join(names)))
    return _CARD.format(
        metadata=ModelCardData(
            pipeline_tag="image-to-text",
            library_name="tcic-jax",
            tags=["image-captioning", "jax", "flax"],
            license=licence,
            **_base_model(family, schema),
        ).to_yaml(),
        terms=f"Its weights' licence is `{licence}`." if licence else "Its maker names no licence.",
        title=family.name.upper(),
        parameters=sum(array.size for array in best.weights.values()),
        words=f"{vocabulary.word_count:,} {vocabulary.unit}",
        data="synthetic data" if stored.synthetic else "the dataset",
        fingerprint=stored.fingerprint,
        stage=best.stage.upper(),
        step=best.step,
        use=use,
        decoding=decoding.name(stored.config.data.max_words),
        scores=_scores(facts) if facts else "It has not been scored with this decoding.",
        inputs="\n".join(f"| {field} | {_made_by(field, schema.sources)} |" for field in inputs),
    )


def _base_model(family: Family, schema: Schema) -> dict[str, Any]:
    """The Hub's name for the model that the weights adapt. One that only gives features is none."""
    source = schema.sources["features"]
    if family.encoder and is_extracted(source) and source["encoder"]["revision"]:
        return {"base_model": source["encoder"]["model"], "base_model_relation": "adapter"}
    return {}


def _loading(family: Family) -> str:
    """Python that opens the export as `captioner`."""
    if entry := entry_point_of(family.name):
        return f'import {entry.module}\n\ncaptioner = {entry.module}.load(".")'
    return (
        f"import caption_core\n\n# FAMILY comes from {program_of(family.name, family.program)}.\n"
        'captioner = caption_core.load(".", family=FAMILY)'
    )


def _size(model: Pretrained) -> str:
    size = model.bytes_on_disk()
    return f" ({size / 1e6:,.0f} MB)" if size else ""


def _scores(facts: dict[str, Any]) -> str:
    rows = {"This model": facts}
    if nearest := facts.get("nearest_training_image"):
        rows["The captions of the nearest training image"] = nearest
    if fewer := facts.get("one_reference_fewer"):
        rows["This model, against all references but one"] = fewer["model"]
        rows["That one reference, against the others"] = fewer["annotator"]
    keys = [key for key in KEYS if key in facts]
    table = [["", *map(heading, keys)], ["---", *["--:"] * len(keys)]]
    table += [[name, *(points(row.get(key)) for key in keys)] for name, row in rows.items()]
    parts = [
        f"Times 100, on {facts['images']:,} validation images, which training also watched:",
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
    ]
    if facts["twins"]:
        parts.append(f"{facts['twins']:,} of these images have a twin among the training images.")
    if facts["left_out"]:
        parts.append(f"{facts['left_out']:,} more were left out, as the model had trained on them.")
    if "signature" in facts:
        parts.append(f"Signature: {_as_text(facts['signature'])}")
    return "\n\n".join(parts)


def _made_by(field: str, sources: Any) -> str:
    if not sources[field]:
        return "Files that do not say"
    if field != "features" and sources[field] == sources["features"]:
        return "As the features"
    # A bar would end the table's cell, even in code, and a backtick would end the code.
    code = json.dumps(sources[field]).replace("|", r"\|").replace("`", r"\u0060")
    return f"`{code}`"


def _as_text(value: object) -> str:
    """On one line, and with nothing that Markdown or HTML would act on."""
    return re.sub(r"[\\`*_\[\]<>|&~#$]", r"\\\g<0>", " ".join(str(value).split()))
