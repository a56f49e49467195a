"""From one or two runs to a report."""

import difflib
import os
from collections.abc import Sequence
from typing import Any

from caption_core.captioner import Captioner, RunPath, load
from caption_core.config import settings
from caption_core.family import Family, installed_family
from caption_core.introspection.study import Study
from caption_core.report.contents import ShownRun
from caption_core.report.names import scene_name
from caption_core.report.new_photos import select_new_photos
from caption_core.report.report import Report
from caption_core.report.split_images import select_from_split
from caption_core.runs.folder import fetched
from input_pipeline import UserError
from input_pipeline.errors import log_to_stderr, some_of
from input_pipeline.readers.options import ReadingOptions
from input_pipeline.readers.records import SPLITS

MAX_SCENES = 8
_CANNOT_TELL = (
    "cannot tell which photos are unlike its training photos, since it keeps no summary of them."
)


def explain(
    workdir: RunPath | Sequence[RunPath] | None = None,
    split: str | None = None,
    *,
    new_photos: RunPath | Sequence[RunPath] = (),
    facts_file: RunPath | None = None,
    photos: RunPath | None = None,
    images: Sequence[str] = (),
    limit: int | None = None,
    scenes: Sequence[str] = (),
    data: RunPath | Sequence[RunPath] | None = None,
    stage: str | Sequence[str] | None = None,
    beam_size: int | None = None,
    detector: str | None = None,
    encoder: str | None = None,
    family: Family,
    **reading: Any,
) -> Report:
    """Caption a split or new photos, and record what the model attends to.

    Args:
      workdir: A run or an export, or two to show side by side. None is as in `load`.
      split: "train", "val" (the default) or "test".
      new_photos: Photos or folders to show in place of a split, the least familiar first.
      facts_file: A table of their facts.
      photos: The folder of the split's photos. Without it, boxes are drawn alone.
      images: Show only the split's images with these file names or ids.
      limit: Show only the first so many.
      scenes: The scenes to try in place of each image's own.
      data: The dataset, if it is not the run's own or has moved; or one for each run.
      stage: "xe" or "rl" for that stage's best weights; or one for each run.
      beam_size: 1 is greedy.
      detector, encoder: Copies of the pretrained models that read new photos, as for `load`.
      reading: For `facts_file`: its `encoding`, `image_column` or `match_by`.
      family: The first run's. The second may be of another installed family.
    """
    log_to_stderr()
    settings.check_value("The limit", limit, settings.optional(settings.POSITIVE))
    workdirs, table_options = _listed(workdir), ReadingOptions(**reading)
    if len(workdirs) not in (1, 2):
        raise UserError(f"explain shows one run or two, not {len(workdirs)}. Check --workdir.")
    of_a_split = {"--split": split, "--photos": photos, "--image": images, "--data": data}
    _check_split_or_photos(of_a_split, new_photos := _listed(new_photos))
    if facts_file and not new_photos:
        raise UserError("--facts-file is for new photos, as a split has its own. Leave it out.")
    families = [family, *(_family_of(path, family) for path in workdirs[1:])]
    stages, paths = _for_each(workdirs, stage, "--stage"), _for_each(workdirs, data, "--data")
    captioners = [
        load(w, s, family=f, detector=detector, encoder=encoder)
        for w, s, f in zip(workdirs, stages, families, strict=True)
    ]
    names, searches = _run_names(captioners), [_describe_search(c, beam_size) for c in captioners]
    wanted_scenes = _find_scenes(captioners, _listed(scenes))
    if new_photos:
        shown = select_new_photos(captioners, new_photos, limit, facts_file, table_options)
    else:
        shown = select_from_split(captioners, paths, split or "val", _listed(images), limit, photos)

    runs, notes = [], list(shown.contents.notes)
    for n, population in enumerate(shown.populations):
        study = Study(captioners[n], population, wanted_scenes[n], beam_size)
        findings = (families[n].explain or Study.findings)(study)
        captions = [image.reading.caption for image in findings.images]
        scores = shown.score(captions) if shown.score else [None] * len(captions)
        familiarity = shown.familiarity[n] if shown.familiarity else ()
        if None in familiarity:
            notes.append(f"{names[n]} {_CANNOT_TELL}")
        about = names[n], families[n].name, searches[n], population.schema
        runs.append(ShownRun(*about, study.examples, scores, findings, familiarity))
    of_run = "--workdir RUN " * bool(captioners[0].runs)
    review = f"{family.program or 'tcic-jax'} review {of_run}PHOTOS --out reviewed.csv"
    return Report(shown.contents._replace(runs=runs, notes=notes, review=review))


def _check_split_or_photos(of_a_split: dict[str, Any], new_photos: Sequence[RunPath]) -> None:
    if new_photos and (given := [flag for flag, value in of_a_split.items() if value]):
        raise UserError(
            f"{given[0]} is for the images of a split, and {new_photos[0]} was given as new "
            "photos. Leave one of the two out."
        )
    if (split := of_a_split["--split"]) not in (None, *SPLITS):
        raise UserError(
            f"There is no split {split}. Give train, val or test. New photos go after the verb, "
            "or in Python as new_photos=."
        )


def _listed(value: Any) -> list:
    return [value] if value is None or isinstance(value, str | os.PathLike) else list(value)


def _for_each(workdirs: Sequence[RunPath], value: Any, flag: str) -> list:
    """One value for each run, from a flag that is given once or once for each."""
    values = _listed(value)
    if len(values) not in (1, len(workdirs)):
        raise UserError(f"{flag} is given {len(values)} times. Give it once, or once for each run.")
    return values * (len(workdirs) // len(values))


def _family_of(workdir: RunPath, first: Family) -> Family:
    """The family that trained a run. If it is not installed, `first`, for `load` to refuse."""
    name = fetched(workdir).document()["family"]
    return first if name == first.name else installed_family(name) or first


def _find_scenes(captioners: Sequence[Captioner], wanted: Sequence[str]) -> list[list[int]]:
    """The wanted scenes' indices, for each run that reads scenes."""
    if len(wanted) > MAX_SCENES:
        raise UserError(f"{len(wanted)} scenes are past the limit of {MAX_SCENES}. Name fewer.")
    known = [
        [scene_name(name) for name in c.schema.names["scenes"]] if "scenes" in c.inputs else []
        for c in captioners
    ]
    if wanted and not any(known):
        raise UserError("No run here reads scenes. Leave --scene out.")
    wanted = list(dict.fromkeys(map(scene_name, wanted)))
    for names in filter(None, known):
        for name in wanted:
            if name not in names:
                nearest = some_of(difflib.get_close_matches(name, names, n=5, cutoff=0))
                raise UserError(f"There is no scene {name!r}. Give --scene one such as: {nearest}.")
    return [[names.index(name) for name in wanted] if names else [] for names in known]


def _run_names(captioners: Sequence[Captioner]) -> list[str]:
    """The runs' folder names. Where two are alike, their stages or parent folders are added."""
    if not captioners[0].runs:
        return ["untrained"]
    paths = [captioner.runs[0].path for captioner in captioners]
    names = [path.name for path in paths]
    if len(set(names)) == len(names):
        return names
    if paths[0] == paths[1]:
        return [f"{names[0]} ({captioner.stage})" for captioner in captioners]
    return [str(path.relative_to(os.path.commonpath(paths))) for path in paths]


def _describe_search(captioner: Captioner, beam_size: int | None) -> str:
    beam_size = captioner.decoding(beam_size).beam_size
    search = f"beam {beam_size}" if beam_size > 1 else "greedy"
    search += " with consensus" * (beam_size > 1 and captioner.consensus > 0)
    return f"{captioner.stage.upper()} step {captioner.step:,}, {search}"
