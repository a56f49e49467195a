"""Reads the captions, encodes the new photos, builds the dataset and trains."""

import copy
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ml_collections import ConfigDict

from caption_core.captioner import Captioner, load
from caption_core.config import settings
from caption_core.evaluation import Evaluation
from caption_core.family import Family, get_config
from caption_core.fitting import planning
from caption_core.fitting.succession import choose_between
from caption_core.fitting.workdir import ENCODED, Attempt, Workdir
from caption_core.runs.folder import RunFolder
from caption_core.runs.metrics_log import Callback
from caption_core.training.trainer import train_and_evaluate
from input_pipeline import UserError
from input_pipeline.building.from_photos import CaptionedPhotos
from input_pipeline.building.options import CaptionOptions
from input_pipeline.building.summary import summarise
from input_pipeline.data.remote import is_url
from input_pipeline.errors import log, log_to_stderr
from input_pipeline.photos.encoded import EncodedPhotos
from input_pipeline.photos.options import PhotoOptions

Place: TypeAlias = str | os.PathLike[str]
PHASES = ("Reading the captions", "Encoding the photos", "Building the dataset", "Training")


class Request(NamedTuple):
    photos: Sequence[str]
    captions: Sequence[str]
    workdir: Place
    recipe: Place | ConfigDict | None  # None is the run's own, or one that suits the data
    change: Callable[[ConfigDict], object]  # puts the user's settings into a config
    of_photos: PhotoOptions
    of_captions: CaptionOptions
    replace: bool
    callbacks: Sequence[Callback]


class Fitted(NamedTuple):
    evaluation: Evaluation  # of the model that was trained on today's collection
    verdict: str  # where that model is, and why


def fit(
    photos: Place | Sequence[Place],
    captions: Place | Sequence[Place] | None,
    workdir: Place,
    *,
    family: Family,
    config: Place | ConfigDict | None = None,
    replace: bool = False,
    callbacks: Sequence[Callback] = (),
    **options: Any,
) -> Captioner:
    """Train on captioned photos, and return the workdir's model, ready to caption.

    After a stop, the same call carries on. After the photos or captions have changed, it trains a
    new model, which takes the earlier one's place unless it scores worse.

    Args:
      photos: Folders of photos, Parquet files or WebDataset shards.
      captions: Captions files; or None, where the photos come with their captions.
      workdir: The folder for all that it makes.
      family: The kind of model.
      config: A recipe's name or path, or a config from `get_config`. By default one that suits
        the number of captions.
      replace: Let a new model take the earlier one's place even if it scores worse.
      callbacks: As in `train`.
      options: The command's other flags, such as `encoder`, `splits` or `skip_missing`.
    """
    of_photos = {f.name for f in dataclasses.fields(PhotoOptions)}
    request = Request(
        _listed(photos),
        _listed(captions),
        workdir,
        config,
        lambda _: None,
        PhotoOptions(**{k: v for k, v in options.items() if k in of_photos}),
        CaptionOptions(**{k: v for k, v in options.items() if k not in of_photos}),
        replace,
        callbacks,
    )
    evaluation, verdict = fit_and_evaluate(request, family)
    log.info(f"\n{evaluation}\n{verdict}")
    return load(workdir, family=family)


def fit_and_evaluate(request: Request, family: Family) -> Fitted:
    log_to_stderr()
    if is_url(request.workdir):
        raise UserError("fit keeps the photos' features in its --workdir. Give a local folder.")
    workdir = Workdir(Path(request.workdir).expanduser().resolve())
    if RunFolder(workdir.path).has_begun:
        RunFolder(workdir.path).read(family)  # which refuses another family's

    _begin(0)
    collection = CaptionedPhotos(request.photos, request.captions, request.of_captions)
    size = planning.Size.of(collection.images)
    recipe = request.recipe or planning.recipe_for(family, size)
    config = _changed(recipe, request, family)
    like = Path(request.of_photos.like).expanduser() if request.of_photos.like else None

    with workdir.opened():
        store = EncodedPhotos(workdir.encoded)
        if like and not store.header:  # what another fit has encoded need not be encoded again
            store.copy_from(like / ENCODED)
        collection.find_in(store)
        _announce(collection, workdir, store, request.of_photos, config, size)
        _begin(1)
        log.info(collection.encode(store, request.of_photos))
        _begin(2)
        attempt = _with_dataset(workdir, collection, store, like)
        _begin(3)
        if (run := RunFolder(attempt.folder)).has_begun and not request.recipe:
            config = _changed(run.read(family).config, request, family)
        elif not request.recipe:
            log.info(f"The recipe is {recipe}, for about {size.captions:,.0f} training captions.")
        config.data.path = str(attempt.data)
        _, evaluation = train_and_evaluate(
            config, attempt.folder, family, request.callbacks, yardsticks=True
        )
        dataclasses.replace(attempt, is_finished=True).save()
        if attempt.folder == workdir.path:
            return Fitted(evaluation, f"The model is in {workdir.path}.")
        return Fitted(*choose_between(workdir, evaluation, family, request.replace))


def _listed(places: Place | Sequence[Place] | None) -> list[str]:
    return [str(places)] if isinstance(places, str | os.PathLike) else list(map(str, places or ()))


def _begin(phase: int) -> None:
    log.info(f"\n[{phase + 1}/{len(PHASES)}] {PHASES[phase]}".lstrip("\n" * (not phase)))


def _changed(recipe: Place | ConfigDict, request: Request, family: Family) -> ConfigDict:
    config: ConfigDict = (
        copy.deepcopy(recipe)
        if isinstance(recipe, ConfigDict)
        else get_config(recipe, family=family)
    )
    before = config.data.path
    request.change(config)
    if config.data.path != before:
        raise UserError("fit makes its own dataset. Leave out data.path, or use train.")
    settings.check_config(config)
    return config


def _announce(
    collection: CaptionedPhotos,
    workdir: Workdir,
    store: EncodedPhotos,
    options: PhotoOptions,
    config: ConfigDict,
    size: planning.Size,
) -> None:
    images, new = collection.images, len(collection.waiting)
    captions = sum(len(image.captions) for image in images)
    log.info(f"{len(images):,} photos with {captions:,} captions; {new:,} are still to encode.")
    if new:
        log.info(planning.downloads(options, store.extractor if store.header else None))
    attempts = filter(None, (workdir.current, workdir.candidate))
    is_done = not new and any(
        a.is_finished and a.inputs == collection.fingerprint for a in attempts
    )
    if not is_done:
        log.info(
            planning.forecast(new, config, size) + " After a stop, the same command carries on."
        )


def _with_dataset(
    workdir: Workdir, collection: CaptionedPhotos, store: EncodedPhotos, like: Path | None
) -> Attempt:
    """The attempt at today's collection: one under way, or else a new one."""
    inputs, current, candidate = collection.fingerprint, workdir.current, workdir.candidate
    if current and current.inputs == inputs:
        log.info(f"{current.data} is up to date.")
        return current
    if candidate and candidate.inputs == inputs and candidate.data.exists():
        log.info(f"{candidate.data} is up to date.")
    else:
        old_splits: dict[str, str] = {}
        for attempt in (Attempt.at(like) if like else None, candidate, current):
            old_splits |= attempt.splits() if attempt and attempt.data.exists() else {}
        candidate = workdir.new_candidate(inputs, collection.digests)
        log.info(summarise(collection.build(store, candidate.data, old_splits)))
    if current and current.is_finished:
        return candidate
    if earlier := workdir.replace():
        log.info(f"The unfinished run on the collection as it was is kept in {earlier}.")
    return dataclasses.replace(candidate, folder=workdir.path)
