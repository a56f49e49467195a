"""TCIC's part of `explain`: each word's attention to the encoder's nodes, and the themes."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from caption_core.introspection.findings import Attention, Findings
from caption_core.introspection.study import Probe, Study
from caption_core.modeling.cues import cue_names
from caption_core.report.names import region_names, relation_names
from input_pipeline import Batch, Example
from tcic_jax.model import TCIC, Encoding
from tcic_jax.theme_analysis import analyse_themes, theme_name


def explain(study: Study) -> Findings:
    # A family copied from ours with `dataclasses.replace` may build another model.
    if not isinstance(study.model, TCIC):
        return study.findings()
    findings = study.findings(Probe(_word_attention, _describe))
    if not study.model.config.themes:
        return findings
    readings = [image.reading for image in findings.images]
    return Findings(findings.images, *analyse_themes(study, study.model.config.themes, readings))


def _word_attention(model: TCIC, memory: Encoding, batch: Batch) -> list[Array]:
    weights = model.word_attention(memory, batch.captions)[:, 0]
    sizes = [model.config.themes, batch.features.shape[1], batch.relations.shape[1]]
    return jnp.split(weights, np.cumsum(sizes), axis=-1)


def _describe(study: Study, example: Example, weights: list[np.ndarray]) -> list[Attention]:
    (themes, objects, relations, facts), schema = weights, study.population.schema
    names = region_names(example, schema)
    groups = [Attention("Objects", "regions", names, objects[:, : len(names)])]
    if "relations" in study.captioner.inputs:
        names = relation_names(example, schema)
        groups.append(Attention("Relations", "relations", names, relations[:, : len(names)]))
    told = cue_names(study.captioner.schema, example.facts)
    if names := [theme_name(theme) for theme in range(themes.shape[1])] + told:
        title = " and ".join(["themes"] * bool(themes.size) + ["facts"] * bool(told))
        items = np.hstack([themes, facts[:, facts.shape[1] - len(told) :]])
        groups.append(Attention(title.capitalize(), "items", names, items))
    return groups
