"""The images of a dataset's split, for a report."""

from collections.abc import Sequence
from pathlib import Path

from caption_core.captioner import Captioner, RunPath
from caption_core.cider.corpus import SplitCider
from caption_core.introspection.study import Population
from caption_core.report.contents import Contents, Selection, ShownImage, check_count
from caption_core.report.photos import match_photos
from caption_core.runs.trained_on import overlap
from input_pipeline import Dataset, UserError
from input_pipeline.errors import log, some_of

_UNKNOWN_SIZE = (4, 3)


def select_from_split(
    captioners: Sequence[Captioner],
    data: Sequence[RunPath | None],
    split: str,
    wanted: Sequence[str],
    limit: int | None,
    photos: RunPath | None,
) -> Selection:
    """An image that either run trained on is shown, but is not scored."""
    datasets = [_open_dataset(c, path) for c, path in zip(captioners, data, strict=True)]
    first, shown = datasets[0], _choose_images(datasets, split, wanted, limit)
    files: Sequence[Path | None] = [None] * len(shown[0])
    if photos is not None:
        files = match_photos(Path(photos).expanduser().absolute(), first, shown[0])

    overlaps = [overlap(c.runs, d, split) for c, d in zip(captioners, datasets, strict=True)]
    images, scored = [], {}
    for place, (index, file) in enumerate(zip(shown[0], files, strict=True)):
        seen = any(its[place] in found.seen for its, found in zip(shown, overlaps, strict=True))
        width, height = first.sizes[index] or _UNKNOWN_SIZE
        name, references = first.file_names[index], first.captions(index)
        images.append(ShownImage(name, references, file, width / height, seen, first.facts[index]))
        if references and not seen:
            scored[index] = place

    def cider_of_each(captions: Sequence[str]) -> list[float | None]:
        by_index = {index: captions[place] for index, place in scored.items()}
        scores = SplitCider(first, split).each(by_index) if scored else []
        return list(map(dict(zip(scored, scores, strict=True)).get, shown[0]))

    kind = "synthetic " * first.synthetic + f"{split} image"
    notes = list(dict.fromkeys(note for found in overlaps for note in found.notes))
    contents = Contents(kind, len(first.indices(split)), images, notes=notes)
    populations = [_population(d, split, its) for d, its in zip(datasets, shown, strict=True)]
    return Selection(contents, populations, score=cider_of_each)


def _population(dataset: Dataset, split: str, shown: Sequence[int]) -> Population:
    indices = dataset.indices(split).tolist()
    references = [text for index in indices for text in dataset.captions(index)]
    return Population(f"{split} images", dataset.schema, dataset.read, indices, shown, references)


def _open_dataset(captioner: Captioner, path: RunPath | None) -> Dataset:
    try:
        dataset = captioner.stored.open_dataset(path)
    except UserError as error:
        raise UserError(
            f"{error}\nIf the dataset has moved, name it with --data. Without one, give explain "
            "photos or folders (new_photos= in Python)."
        ) from None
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
    check_count(len(images), "with --limit N or --image NAME")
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
