"""A pretrained family as it was published, in the form of an export, which every verb takes."""

import atexit
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from caption_core.config.recipe_files import recipe_names
from caption_core.family import Family, get_config
from caption_core.modeling.model import weights_of
from caption_core.runs import config_file
from caption_core.runs.folder import RunFolder
from input_pipeline import Schema, UserError
from input_pipeline.data import exports
from input_pipeline.photos.examples import blank_schema, with_encoder_copy
from input_pipeline.photos.options import PhotoOptions


def untrained(family: Family, encoder: str | None = None, like: Schema | None = None) -> RunFolder:
    """It reads the features of the dataset that it is `like`, or else those of `encoder`."""
    config = _untrained_config(family)
    if like:
        schema = with_encoder_copy(like, encoder) if encoder else like
    else:
        schema = blank_schema(PhotoOptions(encoder or family.encoder).new_extractor(False))
    is_all_frozen = not weights_of(family.outline(config, schema))  # and so need not be read yet
    weights: Any = {} if is_all_frozen else weights_of(family.new_model(config, schema))
    document = config_file.document_of(family, config, fingerprint="", synthetic=False)
    document["weights"] = {"stage": "xe", "step": 0, "score": 0.0}
    files = {"config.json": document, "schema.json": schema.document()}

    folder = Path(tempfile.mkdtemp(), "untrained")
    atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    folder.mkdir()
    exports.pack(folder, weights, {name: json.dumps(d).encode() for name, d in files.items()})
    return RunFolder(folder)


def _untrained_config(family: Family) -> ConfigDict:
    if (recipe := f"{family.name}_untrained") not in [*family.recipes, *recipe_names()]:
        raise UserError(f"{family.name} has no weights until it is trained. Give a --workdir.")
    return get_config(recipe, family=family)
