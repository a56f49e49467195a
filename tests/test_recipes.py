import re

import jax
import pytest

import vlm_jax
from benchmarks.synthetic import COCO_SCHEMA, coco_batch
from caption_core.config import settings
from caption_core.config.recipe_files import recipe_names
from caption_core.modeling.model import weights_of, with_weights
from tests.support import PACKAGES, ROOT


def package_of(recipe):
    return PACKAGES["sfa" if recipe.startswith(("sfa", "updown")) else "tcic"]


@pytest.mark.parametrize("recipe", [name for name in recipe_names() if "vlm" not in name])
def test_each_recipe_is_valid_and_fits_data_of_cocos_size(recipe):
    family, config = package_of(recipe).FAMILY, package_of(recipe).get_config(recipe)
    settings.check_config(config)
    model, objective = family.outline(config, COCO_SCHEMA), family.objective(config)
    sums = jax.eval_shape(
        lambda weights, batch: objective(with_weights(model, weights), batch, jax.random.key(0)),
        weights_of(model),
        coco_batch(2, 36, 20, config.data.max_words or 20),
    )
    assert sums.loss.shape == ()
    assert config.is_locked
    if "coco" in recipe:
        count = sum(weight.size for weight in weights_of(model).values())
        assert re.search(rf"`{recipe}`.*\| {count:,} \|", (ROOT / "docs/papers.md").read_text())


@pytest.mark.parametrize("package", [*PACKAGES.values(), vlm_jax])
def test_every_config_key_is_documented(package):
    page = (ROOT / "docs/training.md").read_text()
    for key in settings.flatten(package.get_config()):
        assert f"`{key}`" in page or f"`{re.sub('^(xe|rl)', '<stage>', key)}`" in page, key


def test_only_the_papers_searches_may_loop():
    packages = {name: vlm_jax if "vlm" in name else package_of(name) for name in recipe_names()}
    for name, package in [*packages.items(), *((None, p) for p in packages.values())]:
        is_papers = bool(name and re.search("coco|flickr8k", name))
        assert package.get_config(name).decode.no_repeat_ngram_size == (0 if is_papers else None)
