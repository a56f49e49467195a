import pytest

import sfa_jax.config
import tcic_jax.config
from input_pipeline import Schema, Vocabulary
from input_pipeline.building.summary import RECIPES_OF_INPUTS


@pytest.mark.parametrize(("inputs", "recipes"), RECIPES_OF_INPUTS.items())
def test_the_summary_knows_what_each_recipe_reads(inputs, recipes):
    features_only = Schema(Vocabulary((), 0), 8, {"features": None}, {})
    for recipe in recipes:
        family = sfa_jax if recipe.startswith(("sfa", "updown")) else tcic_jax
        needed = family.config.inputs(family.get_config(recipe), features_only)
        assert set(needed) == {"features", *inputs}
