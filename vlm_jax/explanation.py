"""SmolVLM's part of `explain`: where in the photo each sub-word looks."""

import numpy as np
from jaxtyping import Array

from caption_core.introspection.findings import Attention, Findings
from caption_core.introspection.study import Probe, Study
from caption_core.report.names import region_names
from input_pipeline import Batch, Example
from vlm_jax.model import VLM, Prompt


def explain(study: Study) -> Findings:
    return study.findings(Probe(_attention, _describe))


def _attention(model: VLM, memory: Prompt, batch: Batch) -> Array:
    return model.photo_attention(memory, batch.captions, batch.features.shape[1])[:, 0]


def _describe(study: Study, example: Example, weights: np.ndarray) -> list[Attention]:
    names = region_names(example, study.population.schema)
    return [Attention("Regions", "regions", names, weights[:, : len(names)])]
