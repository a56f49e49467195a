"""SFA's part of `explain`: attention to regions and concepts, and what another scene changes."""

import collections
import dataclasses
from collections.abc import Iterator

import numpy as np
from jaxtyping import Array

from caption_core.introspection.findings import Attention, Findings, ImageFindings, Reading
from caption_core.introspection.study import Probe, Study
from caption_core.modeling.cues import cue_names
from caption_core.report.names import region_names, scene_name
from input_pipeline import Batch, Example
from sfa_jax.model import SFA, Encoding

_TOP_SCENES = 5
_OTHER_SCENES = 3
_NO_SCENE = "no scene"


def explain(study: Study) -> Findings:
    # A family copied from ours with `dataclasses.replace` may build another model.
    if not isinstance(study.model, SFA):
        return study.findings()
    if study.model.config.scenes == "none":
        return study.findings(_PROBE)
    names = [scene_name(name) for name in study.population.schema.names["scenes"]]
    readings, images = study.read(study.examples, _PROBE), []
    for example, reading, *others in zip(
        study.examples, readings, *_under_other_scenes(study, names), strict=True
    ):
        top = [(names[n], float(example.scenes[n])) for n in _ranked_scenes(example)[:_TOP_SCENES]]
        images.append(ImageFindings(reading, top, others))
    return Findings(images)


def _under_other_scenes(study: Study, names: list[str]) -> Iterator[list[tuple[str, Reading]]]:
    """Figures 1, 4 and 5: the same regions and concepts, with other scene probabilities.

    A scene is the mean over the images whose top scene it is, since a model trained
    on soft distributions has never met a one-hot one. "No scene" makes all equally likely.
    """
    members = collections.defaultdict(list)
    for example in study.population.examples():
        members[int(example.scenes.argmax())].append(example.scenes)
    commonest = sorted(range(len(names)), key=lambda scene: -len(members[scene]))
    candidates = study.scenes or commonest[: _OTHER_SCENES + 1]
    typical = {
        scene: np.mean(members[scene] or [np.arange(len(names)) == scene], axis=0)
        for scene in candidates
    }

    def alternatives(example: Example) -> list[tuple[str, np.ndarray]]:
        others = [scene for scene in candidates if scene != example.scenes.argmax()]
        chosen = study.scenes or others[:_OTHER_SCENES]
        even = np.full(len(names), 1 / len(names))
        return [*((names[scene], typical[scene]) for scene in chosen), (_NO_SCENE, even)]

    # One alternative of every image at a time, so that the batches keep their compiled shape.
    for turn in zip(*map(alternatives, study.examples), strict=True):
        titles, scenes = zip(*turn, strict=True)
        pairs = zip(study.examples, scenes, strict=True)
        examples = [dataclasses.replace(example, scenes=its) for example, its in pairs]
        yield list(zip(titles, study.read(examples, _PROBE), strict=True))


def _ranked_scenes(example: Example) -> np.ndarray:
    return np.argsort(-example.scenes, kind="stable")


def _word_attention(model: SFA, memory: Encoding, batch: Batch) -> list[Array]:
    groups = model.word_attention(memory, batch.captions)
    return [weights[:, 0] for weights in groups if weights is not None]


def _describe(study: Study, example: Example, weights: list[np.ndarray]) -> list[Attention]:
    schema, settings = study.population.schema, study.captioner.config.model
    names = region_names(example, schema)
    groups = [Attention("Regions", "regions", names, weights[0][:, : len(names)])]
    if len(weights) == 1:
        return groups
    items = {}
    if settings.concepts:
        concepts = example.concepts[: settings.concepts]
        items["concepts"] = [schema.names["concepts"][concept] for concept in concepts]
    if settings.scenes == "attended":
        scenes = _ranked_scenes(example)[: settings.attended_scenes]
        items["scenes"] = [f"scene: {scene_name(schema.names['scenes'][n])}" for n in scenes]
    names = [name for group in items.values() for name in group]
    shares, told = weights[1], cue_names(study.captioner.schema, example.facts)
    shares = np.hstack([shares[:, : len(names)], shares[:, shares.shape[1] - len(told) :]])
    title = " and ".join([*items, *["facts"] * bool(told)]).capitalize()
    return groups + [Attention(title, "items", names + told, shares)] * bool(title)


_PROBE = Probe(_word_attention, _describe)
