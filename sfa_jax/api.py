"""SFA as the core sees it, and the core's functions bound to it."""

import functools

from caption_core import captioner, family
from caption_core.config.settings import fields_in
from caption_core.family import Family
from caption_core.fitting import fit as fitting
from caption_core.report import explain as reporting
from caption_core.training import trainer
from sfa_jax import config, explanation
from sfa_jax.extended import build_model
from sfa_jax.objective import SFAObjective

FAMILY = Family(
    name="sfa",
    defaults=config.defaults,
    build_model=build_model,
    objective=lambda settings: SFAObjective(**fields_in(settings.loss, SFAObjective)),
    inputs=config.inputs,
    explain=explanation.explain,
)

get_config = functools.partial(family.get_config, family=FAMILY)
fit = functools.partial(fitting.fit, family=FAMILY)
train = functools.partial(trainer.train, family=FAMILY)
load = functools.partial(captioner.load, family=FAMILY)
explain = functools.partial(reporting.explain, family=FAMILY)
