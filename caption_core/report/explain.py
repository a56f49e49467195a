"""From one or two runs to a report."""

import difflib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from caption_core.captioner import Captioner, RunPath, load
from caption_core.cider.corpus import SplitCider
from caption_core.config import settings
from caption_core.family import Family, installed_family
from caption_core.introspection.study import Study, captions_only
from caption_core.report.contents import Contents, ShownImage, ShownRun
from caption_core.report.names import scene_name
from caption_core.report.photos import match_photos
from caption_core.report.report import Report
from caption_core.runs.config_file import read_document
from caption_core.runs.folder import RunFolder
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log, log_to_stderr, some_of
from input_pipeline.json_files import read_json

# A browser holds the whole page in memory. This is COCO's validation split.
MAX_IMAGES = 5000
MAX_SCENES = 8
_UNKNOWN_SIZE = (4, 3)


def explain(
    workdir: RunPath | Sequence[RunPath],
    split: str = "val",
    *,
    photos: RunPath | None = None,
    images: Sequence[str] = (),
    limit: int | None = None,
    scenes: Sequence[str] = (),
    data: RunPath | Sequence[RunPath] | None = None,
    stage: str | Sequence[str] | None = None,
    beam_size: int | None = None,
    family: Family,
) -> Report:
    """Caption a split, and record what the model attends to.

    Args:
      workdir: A run, or two to show side by side.
      split: "train", "val" or "test".
      photos: The folder of the images' photos. Without it, boxes are drawn alone.
      images: Show only the images with these file names or ids.
      limit: Show only the first so many.
      scenes: The scenes to try in place of each image's own.
      data: The dataset, if it is not the run's own or has moved; or one for each run.
      stage: "xe" or "rl" for that stage's best weights; or one for each run.
      beam_size: 1 is greedy.
      family: The first run's. The second may be of another installed family.
    """
    log_to_stderr()
    settings.check_value("The limit", limit, settings.optional(settings.POSITIVE))
    workdirs = _listed(workdir)
    if len(workdirs) not in (1, 2):
        raise UserError(f"explain shows one run or two, not {len(workdirs)}. Check --workdir.")
    families = [family, *(_family_of(path, family) for path in workdirs[1:])]
    stages, paths = _for_each(workdirs, stage, "--stage"), _for_each(workdirs, data, "--data")
    captioners = [load(w, s, family=f) for w, s, f in zip(workdirs, stages, families, strict=True)]
    datasets = [_open_dataset(c, path) for c, path in zip(captioners, paths, strict=True)]
    first, shown = datasets[0], _choose_images(datasets, split, _listed(images), limit)
    wanted_scenes = _find_scenes(captioners, _listed(scenes))
    shown_images = _describe_images(first, shown[0], photos)

    runs = []
    for n, (captioner, name) in enumerate(zip(captioners, _run_names(captioners), strict=True)):
        search = _describe_search(captioner, beam_size)
        study = Study(captioner, datasets[n], split, shown[n], wanted_scenes[n], beam_size)
        findings = (families[n].explain or captions_only)(study)
        captions = [image.reading.caption for image in findings.images]
        scores = _cider_of_each(first, split, dict(zip(shown[0], captions, strict=True)))
        schema, kind = datasets[n].schema, families[n].name
        runs.append(ShownRun(name, kind, search, schema, study.examples, scores, findings))
    return Report(Contents(split, len(first.indices(split)), first.synthetic, shown_images, runs))


def _cider_of_each(dataset: Dataset, split: str, captions: dict[int, str]) -> list[float | None]:
    """The score of each image's caption, in order; None for an image that has no references."""
    scored = {index: text for index, text in captions.items() if dataset.captions(index)}
    scores = SplitCider(dataset, split).each(scored) if scored else []
    return list(map(dict(zip(scored, scores, strict=True)).get, captions))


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
    config_file = RunFolder(workdir).path / "config.json"
    name = read_document(config_file)["family"] if config_file.exists() else first.name
    return first if name == first.name else installed_family(name) or first


def _open_dataset(captioner: Captioner, path: RunPath | None) -> Dataset:
    try:
        dataset = captioner.runs[0].open_dataset(path or captioner.config.data.path)
    except UserError as error:
        raise UserError(f"{error}\nIf the dataset has moved, name it with --data.") from None
    captioner.schema.check_same_source(dataset.schema, captioner.inputs, dataset.path)
    return dataset


def _choose_images(
    datasets: Sequence[Dataset], split: str, wanted: Sequence[str], limit: int | None
) -> list[list[int]]:
    """The images to show, which every dataset must have, as each dataset's own indices."""
    first, last = datasets[0], datasets[-1]
    images = _find_images(first, split, wanted) if wanted else first.indices(split).tolist()
    in_last = {last.file_names[index]: index for index in last.indices(split).tolist()}
    missing = [first.file_names[i] for i in images if first.file_names[i] not in in_last]
    if len(missing) == len(images):
        raise UserError(
            f"The {split} split of {last.path} has none of the images of {first.path} "
            f"({some_of(missing, 3)}). Compare runs on the same images, or name them with --data."
        )
    if missing:
        log.warning(f"Left out, since only {first.path} has them: {some_of(missing)}.")
    images = [index for index in images if first.file_names[index] in in_last][:limit]
    if len(images) > MAX_IMAGES:
        raise UserError(
            f"{len(images):,} images are past a report's limit of {MAX_IMAGES:,}. "
            "Show fewer, with --limit N or --image NAME."
        )
    return [images, [in_last[first.file_names[index]] for index in images]][: len(datasets)]


def _find_images(dataset: Dataset, split: str, wanted: Sequence[str]) -> list[int]:
    indices = dataset.indices(split).tolist()
    index_of = {str(dataset.ids[i]): i for i in indices}
    index_of |= {dataset.file_names[i]: i for i in indices}
    if unknown := [name for name in wanted if str(name) not in index_of]:
        raise UserError(
            f"The {split} split of {dataset.path} has no image {some_of(unknown)}. Check --split, "
            f"and give --image a file name or an id, such as {dataset.file_names[indices[0]]}."
        )
    return list(dict.fromkeys(index_of[str(name)] for name in wanted))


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


def _describe_images(
    dataset: Dataset, images: Sequence[int], photos: RunPath | None
) -> list[ShownImage]:
    files: Sequence[Path | None] = [None] * len(images)
    if photos is not None:
        files = match_photos(Path(photos).expanduser().absolute(), dataset, images)
    sizes = read_json(dataset.path / "images.json")["sizes"]
    described = []
    for index, file in zip(images, files, strict=True):
        width, height = sizes[index] or _UNKNOWN_SIZE
        name, references = dataset.file_names[index], dataset.captions(index)
        described.append(ShownImage(name, references, file, width / height))
    return described


def _run_names(captioners: Sequence[Captioner]) -> list[str]:
    """The runs' folder names. Where two are alike, their stages or parent folders are added."""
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
