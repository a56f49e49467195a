"""`fit`, from top to bottom: read the captions, encode the photos, build the dataset, train."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from caption_core.decoding.word_rules import refuse_for_subwords
from caption_core.evaluation import Evaluation
from caption_core.family import Family
from caption_core.fitting import choices, planning
from caption_core.fitting.history import Past, mark_drafts
from caption_core.fitting.succession import choose_between
from caption_core.fitting.workdir import DATA, ENCODED, Attempt, Workdir
from caption_core.runs.fit_folder import add_drafts, recorded_drafts
from caption_core.runs.folder import RunFolder
from caption_core.runs.metrics_log import Callback
from caption_core.runs.stored_model import StoredModel
from caption_core.training.trainer import closing_text, train_and_evaluate
from input_pipeline import UserError
from input_pipeline.building.from_photos import CaptionedPhotos
from input_pipeline.building.options import CaptionOptions
from input_pipeline.building.summary import summarise
from input_pipeline.data.remote import is_url
from input_pipeline.errors import log, log_to_stderr
from input_pipeline.hosts import ALONE, Hosts
from input_pipeline.photos.encoded import EncodedPhotos
from input_pipeline.photos.encoding import choose_extractor, open_store, stored_of
from input_pipeline.photos.examples import blank_schema
from input_pipeline.photos.options import PhotoOptions

PHASES = ("Reading the captions", "Encoding the photos", "Building the dataset", "Training")


class FitRequest(NamedTuple):
    photos: Sequence[str]
    captions: Sequence[str]
    workdir: str | os.PathLike[str]
    recipe: choices.Recipe | None  # None is the last fit's, or one that suits the data
    overrides: choices.Overrides
    of_photos: PhotoOptions
    of_captions: CaptionOptions
    replace: bool
    drop_gone: bool
    callbacks: Sequence[Callback]


def fit_and_evaluate(request: FitRequest, family: Family, hosts: Hosts = ALONE) -> str:
    """Returns the new model's scores, and where that model is and why.

    All `hosts` encode and train. The lead alone builds the dataset, and gives the verdict.
    """
    log_to_stderr()
    if is_url(request.workdir) or str(request.workdir).startswith("/gcs/"):
        raise UserError("fit renames folders, which a bucket cannot. Give a local --workdir.")
    workdir = Workdir(Path(request.workdir).expanduser().resolve())
    hosts.from_lead(workdir.mend)
    if RunFolder(workdir.path).has_begun:
        RunFolder(workdir.path).config(family)  # which refuses another family's
    fit = _Fit(request, family, workdir, hosts)
    with workdir.opened() if hosts.is_lead else contextlib.nullcontext():
        hosts.check_shared(workdir.encoded)
        store = fit.encode()
        folder = Path(hosts.from_lead(lambda: str(fit.build(store))))
        return fit.conclude(folder, fit.train(folder, store), store)


class _Fit:
    """Making one reads the captions and checks the request. A mistake leaves no folder behind."""

    def __init__(self, request: FitRequest, family: Family, workdir: Workdir, hosts: Hosts) -> None:
        _begin(0)
        self._request, self._family, self._workdir, self._hosts = request, family, workdir, hosts
        self._like = Path(like).expanduser() if (like := request.of_photos.like) else None
        self._other = self._like and Attempt.at(self._like)
        last = workdir.candidate or workdir.current
        earlier = last.choices if last else {}
        if self._other and not last:  # the two are to be compared
            earlier = choices.lent_by(self._other.choices, request.captions)
        captions, options = choices.captions_and_options(
            request.captions, request.of_captions, earlier, workdir.path
        )
        self._collection = CaptionedPhotos(request.photos, captions, options)
        self._size = planning.Size.of(self._collection.images)
        is_named = bool(request.recipe) or "recipe" in earlier
        self._default = "" if is_named else planning.recipe_for(family, self._size)
        self._config = choices.config_for(
            request.recipe, self._default, request.overrides, earlier, family
        )
        self._chosen = choices.choices_of(options, self._config, is_named)
        self._chosen |= choices.reading_of(request.photos, captions, options, workdir.path)

    def encode(self) -> EncodedPhotos:
        family, collection, options = self._family, self._collection, self._request.of_photos
        workdir, hosts = self._workdir, self._hosts
        hosts.check_same("captions and settings", [self._size, self._chosen])
        if hosts.is_lead and self._like and not (workdir.candidate or workdir.current):
            self._borrow(self._like, open_store(workdir.encoded))
        store = open_store(workdir.encoded, hosts)
        if not (store.header or self._like or options.encoder):
            options = dataclasses.replace(options, encoder=family.encoder or None)
        collection.find_in(store, hosts)
        if hosts.is_lead:
            self._announce(store, options)
        _begin(1)
        if family.encoder:  # what it cannot read or write is refused before any photo is read
            extractor, _ = choose_extractor(store, options)
            schema = blank_schema(extractor, options.copies(extractor).get("encoder"))
            config = self._config
            refuse_for_subwords(config, family.vocabulary(schema), config.decode.consensus)
        log.info(collection.encode(store, options, hosts))
        return store

    def build(self, store: EncodedPhotos) -> Path:
        """The folder of the attempt at today's collection: one under way, or else a new one."""
        _begin(2)
        workdir, collection = self._workdir, self._collection
        current, candidate = workdir.current, workdir.candidate
        earlier = [a for a in (self._other, current, candidate) if a and a.data.exists()]
        drafts = mark_drafts(collection, recorded_drafts(workdir.path), earlier)
        inputs = collection.fingerprint(store)
        if earlier and earlier[-1].inputs != inputs:
            may_drop = self._request.drop_gone or earlier[-1] is self._other
            Past.of(earlier[-1], collection, store).check(collection, may_drop)
        if current and current.inputs == inputs:
            log.info(f"{current.data} is up to date.")
            if aside := workdir.drop_candidate():
                log.info(f"The model of the changes that you took back is kept in {aside}.")
            return current.folder
        if candidate and candidate.inputs == inputs and candidate.data.exists():
            log.info(f"{candidate.data} is up to date.")
        else:
            old_splits: dict[str, str] = {}
            for attempt in earlier:
                if choices.splits_alike(attempt.choices, self._chosen):
                    old_splits |= Past.of(attempt, collection, store).splits
            facts = {"choices": self._chosen, "drafts": drafts}
            candidate = workdir.new_candidate(inputs, collection.digests, **facts)
            log.info(summarise(collection.build(store, candidate.data, old_splits)))
        if current and current.has_model:
            return candidate.folder
        if aside := workdir.replace():
            log.info(f"What was in the new run's way is kept in {aside}.")
        return workdir.path

    def train(self, folder: Path, store: EncodedPhotos) -> Evaluation:
        _begin(3)
        request, family, config, chosen = self._request, self._family, self._config, self._chosen
        if (run := RunFolder(folder)).has_begun and not request.recipe:
            config = choices.config_for(run.config(family), "", request.overrides, {}, family)
        elif not request.recipe:
            recipe = self._default or chosen["recipe"] or "the family's defaults"
            changes = "".join(f" {key}={value}" for key, value in chosen["settings"].items())
            captions = f"{self._size.captions:,.0f} captions"
            log.info(f"For about {captions}, the recipe is {recipe}{changes}")
        config.data.path = str(folder / DATA)
        copy = request.of_photos.copies(store.extractor).get("encoder")
        _, evaluation = train_and_evaluate(
            config, folder, family, request.callbacks, yardsticks=True, encoder=copy
        )
        return evaluation

    def conclude(self, folder: Path, evaluation: Evaluation, store: EncodedPhotos) -> str:
        workdir, hosts, earlier = self._workdir, self._hosts, None
        if hosts.is_lead and (attempt := Attempt.at(folder)):
            dataclasses.replace(attempt, choices=self._chosen, is_finished=True).save()
        if folder != workdir.path:
            hosts.gather()  # Orbax reads only when all hosts do, and does not wait long
            earlier = StoredModel.read(RunFolder(workdir.path), self._family)
            hosts.gather()  # before the lead moves it
        verdict = f"The model is in {folder}."
        if hosts.is_lead and earlier and (current := workdir.current):
            splits = Past.of(current, self._collection, store).splits
            replace = self._request.replace
            evaluation, verdict = choose_between(workdir, evaluation, splits, earlier, replace)
        return f"{closing_text(evaluation)}\n{verdict}"

    def _borrow(self, like: Path, store: EncodedPhotos) -> None:
        """What another fit has encoded need not be encoded again."""
        if (lender := EncodedPhotos(like / ENCODED)).header:
            choose_extractor(store, self._request.of_photos)  # which refuses another encoder's
            if clusters := lender.clusters:
                clusters.save(store.folder)
            store.copy_from(lender, stored_of(lender, self._collection.waiting).items())
            add_drafts(self._workdir.path, recorded_drafts(like))

    def _announce(self, store: EncodedPhotos, options: PhotoOptions) -> None:
        images, new = self._collection.images, len(self._collection.waiting)
        captions = sum(len(image.captions) for image in images)
        log.info(f"{len(images):,} photos with {captions:,} captions; {new:,} are still to encode.")
        if new:
            log.info(planning.downloads(options, store.extractor if store.header else None))
        attempts = filter(None, (self._workdir.current, self._workdir.candidate))
        inputs = None if new else self._collection.fingerprint(store)
        if not any(attempt.is_finished and attempt.inputs == inputs for attempt in attempts):
            waiting = self._collection.waiting
            forecast = planning.forecast(waiting, self._config, self._size, self._family.work)
            log.info(f"{forecast} After a stop, the same command carries on.")


def _begin(phase: int) -> None:
    log.info(f"\n[{phase + 1}/{len(PHASES)}] {PHASES[phase]}".lstrip("\n" * (not phase)))
