"""The README of an export: what the model is, how it scored, and how to use it."""

import json
import re
from typing import Any

from caption_core.config.installed import entry_point_of, program_of
from caption_core.family import Family
from caption_core.runs.checkpoints import Best
from caption_core.runs.folder import Stored
from caption_core.scoring.coco import score_table
from caption_core.scoring.measuring import KEYS
from input_pipeline import UserError
from input_pipeline.photos.examples import recipe_for_photos

_CARD = """\
---
pipeline_tag: image-to-text
library_name: tcic-jax
tags: [image-captioning, jax, flax]
---

# {title} image captioner

{parameters:,} parameters and {words}, trained with tcic-jax on {data} with fingerprint
`{fingerprint:.12}`. These are the weights of {stage} step {step:,}. `config.json` has the rest.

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

It knows only the words and kinds of image in its training data, and repeats that data's biases,
such as guesses at people's gender and age. Captions can name things that are not in the photo.
The terms of the training data and of the pretrained models may limit its use.
"""

_PHOTO_USE = """\
With tcic-jax and its `photos` extra installed, in this folder:

{command}```python
{loading}
print(captioner.caption(["photo.jpg"]))
```

It also needs {pretrained}, from outside this folder.
A model with a revision is downloaded on first use; {flags} can name a local copy."""

_FEATURE_USE = """\
{reason}

```python
from input_pipeline import Dataset
{loading}
# From `python -m input_pipeline.prepare --like THIS_FOLDER`.
print(captioner.caption(Dataset("DATASET").examples("test")))
```"""


def model_card(family: Family, stored: Stored, best: Best, scores: dict[str, Any] | None) -> str:
    """`scores` are those of `best` on the validation split, as `evaluate` saves them."""
    schema, loading = stored.schema, _loading(family)
    inputs = family.inputs(stored.config, schema)
    try:
        recipe = recipe_for_photos(schema, inputs, "It")
        models = {"detector": recipe.detector, "encoder": recipe.encoder}
        used = {role: _as_text(model) for role, model in models.items() if model}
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
    return _CARD.format(
        title=family.name.upper(),
        parameters=sum(array.size for array in best.weights.values()),
        words=f"{schema.vocabulary.word_count:,} {schema.vocabulary.tokenizer.unit}",
        data="synthetic data" if stored.synthetic else "the dataset",
        fingerprint=stored.fingerprint,
        stage=best.stage.upper(),
        step=best.step,
        use=use,
        scores=scores_section(best, scores),
        inputs="\n".join(f"| {field} | {_made_by(field, schema.sources)} |" for field in inputs),
    )


def _loading(family: Family) -> str:
    """Python that opens the export as `captioner`."""
    if entry := entry_point_of(family.name):
        return f'import {entry.module}\n\ncaptioner = {entry.module}.load(".")'
    return (
        f"import caption_core\n\n# FAMILY comes from {program_of(family.name, family.program)}.\n"
        'captioner = caption_core.load(".", family=FAMILY)'
    )


def scores_section(best: Best, scores: dict[str, Any] | None) -> str:
    if scores is None:
        return f"CIDEr-D on the validation split, with greedy decoding: {100 * best.score:.1f}."
    facts = scores["settings"]
    table = score_table({key: scores[key] for key in KEYS if key in scores})
    if "signature" in scores:  # older runs have none
        table += f"\nSignature: {scores['signature']}"
    return (
        f"On {facts['images_scored']:,} validation images, which also chose these weights, with "
        f"beam size {facts['beam_size']}:\n\n```\n{table}\n```"
    )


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
