"""SmolVLM as the core sees it, and the core's functions bound to it."""

import functools

from caption_core import captioner, family
from caption_core.family import Family, Work
from caption_core.fitting import fit as fitting
from caption_core.report import explain as reporting
from caption_core.training import trainer
from vlm_jax import config, explanation
from vlm_jax.base import base_of
from vlm_jax.model import VLM, cross_entropy_objective

FAMILY = Family(
    name="vlm",
    defaults=config.defaults,
    build_model=lambda settings, schema, rngs: VLM(config.model_config(settings, schema), rngs),
    objective=lambda settings: cross_entropy_objective,
    inputs=lambda settings, schema: {"features": ""},
    explain=explanation.explain,
    encoder="HuggingFaceTB/SmolVLM-256M-Instruct",
    vocabulary=lambda schema: base_of(schema).vocabulary(schema.vocabulary.tokenizer),
    work=Work(photo=230, image=4, caption=9, sample=17, side=512),
    cues=config.cues,
)

get_config = functools.partial(family.get_config, family=FAMILY)
fit = functools.partial(fitting.fit, family=FAMILY)
train = functools.partial(trainer.train, family=FAMILY)
load = functools.partial(captioner.load, family=FAMILY)
explain = functools.partial(reporting.explain, family=FAMILY)
