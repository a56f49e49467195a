"""Reads the captions, encodes the new photos, builds the dataset and trains."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ml_collections import ConfigDict

from caption_core.captioner import Captioner, load
from caption_core.decoding.word_rules import refuse_for_subwords
from caption_core.evaluation import Evaluation
from caption_core.family import Family
from caption_core.fitting import choices, planning
from caption_core.fitting.history import Past, mark_drafts
from caption_core.fitting.succession import choose_between
from caption_core.fitting.workdir import ENCODED, Attempt, Workdir
from caption_core.runs.fit_folder import add_drafts, recorded_drafts
from caption_core.runs.folder import RunFolder
from caption_core.runs.metrics_log import Callback
from caption_core.training.trainer import closing_text, train_and_evaluate
from input_pipeline import UserError
from input_pipeline.building.from_photos import SPLITTING, CaptionedPhotos
from input_pipeline.building.options import CaptionOptions
from input_pipeline.building.summary import summarise
from input_pipeline.data.remote import is_url
from input_pipeline.errors import log, log_to_stderr
from input_pipeline.photos.encoded import EncodedPhotos
from input_pipeline.photos.encoding import choose_extractor, stored_of
from input_pipeline.photos.examples import blank_schema
from input_pipeline.photos.options import PhotoOptions

Place: TypeAlias = str | os.PathLike[str]
PHASES = ("Reading the captions", "Encoding the photos", "Building the dataset", "Training")


class FitRequest(NamedTuple):
    photos: Sequence[str]
    captions: Sequence[str]
    workdir: Place
    recipe: choices.Recipe | None  # None is the last fit's, or one that suits the data
    change: choices.Change
    of_photos: PhotoOptions
    of_captions: CaptionOptions
    replace: bool
    drop_gone: bool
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
        lambda _: None,
        PhotoOptions(**{k: v for k, v in options.items() if k in of_photos}),
        CaptionOptions(**{k: v for k, v in options.items() if k not in of_photos}),
        replace,
        drop_gone,
        callbacks,
    )
    evaluation, verdict = fit_and_evaluate(request, family)
    log.info(f"\n{closing_text(evaluation)}\n{verdict}")
    encoder = request.of_photos.encoder
    copy = encoder if encoder and Path(encoder).expanduser().is_dir() else None
    return load(workdir, family=family, encoder=copy)


def fit_and_evaluate(request: FitRequest, family: Family) -> Fitted:
    log_to_stderr()
    if is_url(request.workdir) or str(request.workdir).startswith("/gcs/"):
        raise UserError("fit renames folders, which a bucket cannot. Give a local --workdir.")
    workdir = Workdir(Path(request.workdir).expanduser().resolve())
    with contextlib.ExitStack() as stack:
        # A new folder is made only once the request has been checked. An old one is mended first.
        open_once = functools.cache(lambda: stack.enter_context(workdir.opened()))
        if workdir.has_begun:
            open_once()
        return _fit(request, family, workdir, open_once)


def _fit(
    request: FitRequest, family: Family, workdir: Workdir, open_workdir: Callable[[], None]
) -> Fitted:
    if RunFolder(workdir.path).has_begun:
        RunFolder(workdir.path).read(family)  # which refuses another family's

    _begin(0)
    like = Path(request.of_photos.like).expanduser() if request.of_photos.like else None
    last = workdir.candidate or workdir.current
    earlier = last.choices if last else {}
    if like and not last and (other := Attempt.at(like)):  # the two are to be compared
        earlier = {name: other.choices.get(name) for name in SPLITTING}
    captions, options = choices.captions_and_options(
        request.captions, request.of_captions, earlier, workdir.path
    )
    collection = CaptionedPhotos(request.photos, captions, options)
    size = planning.Size.of(collection.images)
    is_named = bool(request.recipe) or "recipe" in earlier
    default = "" if is_named else planning.recipe_for(family, size)
    config = choices.config_for(request.recipe, default, request.change, earlier, family)
    chosen = choices.choices_of(options, config, is_named)
    chosen |= choices.reading_of(request.photos, captions, options, workdir.path)

    open_workdir()
    store = EncodedPhotos(workdir.encoded)
    if like and not last and (lender := EncodedPhotos(like / ENCODED)).header:
        choose_extractor(store, request.of_photos)  # which refuses a store of another encoder
        store.copy_from(lender, stored_of(lender, collection.waiting))
        add_drafts(workdir.path, recorded_drafts(like))
    of_photos = request.of_photos
    if not (store.header or like or of_photos.encoder):
        of_photos = dataclasses.replace(of_photos, encoder=family.encoder or None)
    collection.find_in(store)
    _announce(collection, workdir, store, of_photos, config, size, family)
    _begin(1)
    if family.encoder:  # what it cannot read or write is refused before any photo is read
        extractor, _ = choose_extractor(store, of_photos)
        schema = blank_schema(extractor, of_photos.copies(extractor).get("encoder"))
        refuse_for_subwords(config, family.vocabulary(schema), config.decode.consensus)
    log.info(collection.encode(store, of_photos))
    _begin(2)
    attempt = _with_dataset(workdir, collection, store, like, chosen, request.drop_gone)
    _begin(3)
    if (run := RunFolder(attempt.folder)).has_begun and not request.recipe:
        config = choices.config_for(run.read(family).config, "", request.change, {}, family)
    elif not request.recipe:
        recipe = default or chosen["recipe"] or "the family's defaults"
        changes = "".join(f" {key}={value}" for key, value in chosen["settings"].items())
        log.info(f"For about {size.captions:,.0f} captions, the recipe is {recipe}{changes}")
    config.data.path = str(attempt.data)
    copy = of_photos.copies(store.extractor).get("encoder")
    _, evaluation = train_and_evaluate(
        config, attempt.folder, family, request.callbacks, yardsticks=True, encoder=copy
    )
    dataclasses.replace(attempt, choices=chosen, is_finished=True).save()
    if attempt.folder == workdir.path:
        return Fitted(evaluation, f"The model is in {workdir.path}.")
    current = workdir.current
    assert current
    old_splits = Past.of(current, collection, store).splits
    return Fitted(*choose_between(workdir, evaluation, old_splits, family, request.replace))


def _listed(places: Place | Sequence[Place] | None) -> list[str]:
    return [str(places)] if isinstance(places, str | os.PathLike) else list(map(str, places or ()))


def _begin(phase: int) -> None:
    log.info(f"\n[{phase + 1}/{len(PHASES)}] {PHASES[phase]}".lstrip("\n" * (not phase)))


def _announce(
    collection: CaptionedPhotos,
    workdir: Workdir,
    store: EncodedPhotos,
    options: PhotoOptions,
    config: ConfigDict,
    size: planning.Size,
    family: Family,
) -> None:
    images, new = collection.images, len(collection.waiting)
    captions = sum(len(image.captions) for image in images)
    log.info(f"{len(images):,} photos with {captions:,} captions; {new:,} are still to encode.")
    if new:
        log.info(planning.downloads(options, store.extractor if store.header else None))
    attempts = filter(None, (workdir.current, workdir.candidate))
    is_done = not new and any(
        a.is_finished and a.inputs == collection.fingerprint(store) for a in attempts
    )
    if not is_done:
        log.info(
            planning.forecast(new, config, size, family.work)
            + " After a stop, the same command carries on."
        )


def _with_dataset(
    workdir: Workdir,
    collection: CaptionedPhotos,
    store: EncodedPhotos,
    like: Path | None,
    chosen: dict[str, Any],
    drop_gone: bool,
) -> Attempt:
    """The attempt at today's collection: one under way, or else a new one."""
    current, candidate, other = workdir.current, workdir.candidate, like and Attempt.at(like)
    earlier = [a for a in (other, current, candidate) if a and a.data.exists()]
    drafts = mark_drafts(collection, recorded_drafts(workdir.path), earlier)
    inputs = collection.fingerprint(store)
    if current and current.inputs == inputs:
        log.info(f"{current.data} is up to date.")
        workdir.drop_candidate()  # whose changes the user has taken back
        return current
    if candidate and candidate.inputs == inputs and candidate.data.exists():
        log.info(f"{candidate.data} is up to date.")
    else:
        pasts = [Past.of(attempt, collection, store) for attempt in earlier]
        if earlier and earlier[-1] is not other:
            pasts[-1].check_gone(drop_gone)
        old_splits: dict[str, str] = {}
        for attempt, past in zip(earlier, pasts, strict=True):
            if choices.splits_alike(attempt.choices, chosen):
                old_splits |= past.splits
        candidate = workdir.new_candidate(inputs, collection.digests, choices=chosen, drafts=drafts)
        log.info(summarise(collection.build(store, candidate.data, old_splits)))
    if current and current.has_model:
        return candidate
    if aside := workdir.replace():
        log.info(f"What was in the new run's way is kept in {aside}.")
    return dataclasses.replace(candidate, folder=workdir.path)
