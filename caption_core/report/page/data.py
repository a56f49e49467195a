"""A report as the JSON that the page's scripts read."""

from typing import Any

import numpy as np

from caption_core.introspection.findings import Attention, ImageFindings, Reading
from caption_core.report.alignment import align
from caption_core.report.contents import Contents, ShownRun
from caption_core.report.font_names import fonts_for
from caption_core.report.names import facts_of, is_name, listed, region_names, standing_out
from input_pipeline import Example, Schema

Json = dict[str, Any]


def index_of(contents: Contents) -> Json:
    """What the page needs at once, to list, sort and search the images."""
    runs = contents.runs
    captions = (found.reading.caption for run in runs for found in run.findings.images)
    references = (text for image in contents.images for text in image.references)
    return {
        "fonts": fonts_for("".join([*captions, *references])),
        "kind": contents.kind,
        "total": contents.total,
        "notes": contents.notes,
        "review": contents.review,
        "unreadable": contents.unreadable,
        "runs": [_describe_run(run) for run in runs],
        "images": [
            {
                "name": image.name,
                "references": image.references,
                "facts": list(image.facts.items()),
                "captions": [run.findings.images[place].reading.caption for run in runs],
                "scores": [run.scores[place] for run in runs],
                "trainedOn": image.trained_on,
                "familiarity": [_familiarity(run, place) for run in runs],
                "sceneChanges": [_scene_changes(run.findings.images[place]) for run in runs],
                "labels": sorted({label for run in runs for label in _labels(run, place)}),
            }
            for place, image in enumerate(contents.images)
        ],
    }


def details_of(run: ShownRun, place: int) -> Json:
    """What the page parses only when it shows the image."""
    example, found = run.examples[place], run.findings.images[place]
    reading = found.reading
    details = {
        "regions": region_names(example, run.schema),
        "boxes": None if example.boxes is None else _thousandths(example.boxes),
        "reading": _describe_reading(reading, example, run.schema),
        "scenes": [(name, round(probability, 3)) for name, probability in found.scenes],
        "otherScenes": [
            {
                "name": name,
                "reading": _describe_reading(other, example, run.schema),
                "toOwn": align(other.words, reading.words),
                "fromOwn": align(reading.words, other.words),
            }
            for name, other in found.other_scenes
        ],
    }
    if reading.attention_over("relations"):
        details["facts"] = [fact[:3] for fact in facts_of(example, run.schema)]
    return details


def _describe_run(run: ShownRun) -> Json:
    return {
        "name": run.name,
        "family": run.family,
        "settings": run.settings,
        "score": run.mean_score,
        "ofNewPhotos": bool(run.familiarity),
        "themesNote": run.findings.themes_note,
        "themes": [theme._asdict() for theme in run.findings.themes],
    }


def _familiarity(run: ShownRun, place: int) -> Json | None:
    told = run.familiarity[place] if run.familiarity else None
    return told._asdict() if told else None


def _scene_changes(found: ImageFindings) -> int:
    return sum(other.caption != found.reading.caption for _, other in found.other_scenes)


def _labels(run: ShownRun, place: int) -> list[str]:
    """An image's region labels and its likeliest scene, for the search."""
    labels = run.examples[place].labels
    names = [] if labels is None else [run.schema.names["labels"][n] for n in labels.tolist()]
    return [*filter(is_name, names)] + [name for name, _ in run.findings.images[place].scenes[:1]]


def _describe_reading(reading: Reading, example: Example, schema: Schema) -> Json:
    groups = [listed(group, example, schema) for group in reading.attention]
    light = reading.attention_over("regions")
    return {
        "caption": reading.caption,
        "words": reading.words,
        "spellings": reading.spellings,
        "probabilities": _thousandths(reading.probabilities),
        "candidates": reading.candidates,
        "candidateProbabilities": _thousandths(reading.candidate_probabilities),
        "attention": [
            {**group._asdict(), **_weights(group), "regions": regions} for group, regions in groups
        ],
        "light": light and {**_weights(light), "standing": list(map(standing_out, light.weights))},
    }


def _weights(group: Attention) -> Json:
    shares = group.weights.sum(axis=1)
    return {"weights": _thousandths(group.weights), "shares": _thousandths(shares)}


def _thousandths(shares: np.ndarray) -> list:
    """Shares as whole thousandths, which take half the room of decimals in JSON."""
    return np.rint(1000 * shares).astype(int).tolist()
