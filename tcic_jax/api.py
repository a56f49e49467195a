"""TCIC as the core sees it, and the core's functions bound to it."""

import functools

from caption_core import captioner, family
from caption_core.config.settings import fields_in
from caption_core.family import Family
from caption_core.fitting import fit as fitting
from caption_core.report import explain as reporting
from caption_core.training import trainer
from tcic_jax import config, explanation
from tcic_jax.extended import build_model
from tcic_jax.objective import TCICObjective

FAMILY = Family(
    name="tcic",
    defaults=config.defaults,
    build_model=build_model,
    objective=lambda settings: TCICObjective(
        **fields_in(settings.loss, TCICObjective), max_words=settings.data.max_words
    ),
    inputs=config.inputs,
    explain=explanation.explain,
)

get_config = functools.partial(family.get_config, family=FAMILY)
fit = functools.partial(fitting.fit, family=FAMILY)
train = functools.partial(trainer.train, family=FAMILY)
load = functools.partial(captioner.load, family=FAMILY)
explain = functools.partial(reporting.explain, family=FAMILY)
