"""`fit` from Python."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from caption_core.captioner import Captioner, load
from caption_core.family import Family
from caption_core.fitting.phases import FitRequest, fit_and_evaluate
from caption_core.runs.metrics_log import Callback
from input_pipeline.building.options import CaptionOptions
from input_pipeline.errors import log
from input_pipeline.photos.options import PhotoOptions

Place: TypeAlias = str | os.PathLike[str]


def fit(
    photos: Place | Sequence[Place],
    captions: Place | Sequence[Place] | None,
    workdir: Place,
    *,
    family: Family,
    config: Place | ConfigDict | None = None,
    replace: bool = False,
    drop_gone: bool = False,
    callbacks: Sequence[Callback] = (),
    **options: Any,
) -> Captioner:
    """Train on captioned photos, and return the workdir's model, ready to caption.

    After a stop, the same call carries on. After the photos or captions have changed, it trains a
    new model, which takes the earlier one's place unless a paired test finds it worse.

    Args:
      photos: Folders of photos, Parquet files or WebDataset shards.
      captions: Captions files; or None, for the last fit's or those that come with the photos.
      workdir: The folder for all that it makes.
      family: The kind of model.
      config: A recipe's name or path, or a config from `get_config`. By default one that suits
        the number of captions.
      replace: Let a new model take the earlier one's place even if it is worse.
      drop_gone: Go on although many of the last fit's photos are gone.
      callbacks: As in `train`.
      options: The command's other flags, such as `encoder`, `splits` or `skip_missing`.
    """
    of_photos = {f.name for f in dataclasses.fields(PhotoOptions)}
    request = FitRequest(
        _listed(photos),
        _listed(captions),
        workdir,
        config,
        (),
        PhotoOptions(**{k: v for k, v in options.items() if k in of_photos}),
        CaptionOptions(**{k: v for k, v in options.items() if k not in of_photos}),
        replace,
        drop_gone,
        callbacks,
    )
    log.info(f"\n{fit_and_evaluate(request, family)}")
    encoder = request.of_photos.encoder
    copy = encoder if encoder and Path(encoder).expanduser().is_dir() else None
    return load(workdir, family=family, encoder=copy)


def _listed(places: Place | Sequence[Place] | None) -> list[str]:
    return [str(places)] if isinstance(places, str | os.PathLike) else list(map(str, places or ()))
